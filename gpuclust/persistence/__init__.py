"""Model files, their migrations, and result folders."""
