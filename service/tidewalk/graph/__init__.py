"""The graph engine: random walks and node embeddings that follow a changing graph."""
