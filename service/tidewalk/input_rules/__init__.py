"""The rules for times, ids, positions and edges that topics, files and Python all follow."""
