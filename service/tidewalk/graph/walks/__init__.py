"""The random walks of a graph, their inverted index, and their repair after a change."""
