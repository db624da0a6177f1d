"""Picks out the encounters: the contacts that last long enough, alone or added up."""
