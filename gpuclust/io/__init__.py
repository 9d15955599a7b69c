"""Tables, web logs, documents and model files."""
