"""Reads the files that people have, and writes results and reports to files."""
