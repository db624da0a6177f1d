"""The nodes and edges of a graph, and the log of their changes."""
