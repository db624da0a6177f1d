"""The third stage: starts and ends, in time order, give degrees, triangles and components."""
