"""Access logs and event tables to page views."""
