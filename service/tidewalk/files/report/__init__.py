"""Self-contained HTML pages that show a result."""
