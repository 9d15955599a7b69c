"""The speed suite behind `python -m bench`."""
