"""Joins slices of time apart from each other, and then sweeps all their contacts in order."""
