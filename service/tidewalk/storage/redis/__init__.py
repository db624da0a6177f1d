"""Connects to Redis, and keeps checkpoints there."""
