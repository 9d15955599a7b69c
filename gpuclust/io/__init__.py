"""Files and their encodings: tables, web logs and documents."""
