"""Reading the files that people have, and writing results to files."""
