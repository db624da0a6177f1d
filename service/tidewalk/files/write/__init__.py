"""Writes results as tables, GeoJSON and files of vectors."""
