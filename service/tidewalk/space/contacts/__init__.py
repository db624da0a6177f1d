"""The second stage: segments that come near each other give the starts and ends of contacts."""
