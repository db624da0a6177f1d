"""The first stage: pings wait until they are final, and then become segments of motion."""
