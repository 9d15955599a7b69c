"""Any tabular file as named columns. Tables, event logs and corpora are all read through here."""
