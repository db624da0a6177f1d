"""The rules that say which pings count, and which objects may meet."""
