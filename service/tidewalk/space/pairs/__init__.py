"""Adds up the contacts of each pair of objects by window of time, such as by month."""
