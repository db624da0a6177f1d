"""The `tidewalk` command. Modules import heavy libraries only once their command runs."""
