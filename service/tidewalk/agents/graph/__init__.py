"""The graph agent, which turns edge events into embeddings and centrality."""
