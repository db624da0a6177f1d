"""The settings of a worker and its networks."""
