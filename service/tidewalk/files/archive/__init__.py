"""Spreads the reading and the joining of pings over the workers of a Dask cluster."""
