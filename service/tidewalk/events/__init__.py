"""Every message on a topic: its definition, and its way into and out of columns."""
