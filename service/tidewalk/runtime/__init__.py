"""Runs networks of any kind on workers: assignment, tasks, recovery and checkpoints."""
