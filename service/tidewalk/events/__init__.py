"""Defines the messages on each topic, and converts them to and from the engines' columns."""
