"""The space engine: from pings to contacts, and from contacts to the network over time."""
