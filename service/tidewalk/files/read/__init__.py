"""Turns users' files into checked rows in time order, starting from `reader.Reader`."""
