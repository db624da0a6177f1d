"""What a worker serves over HTTP: the dashboard, the queries, metrics and probes."""
