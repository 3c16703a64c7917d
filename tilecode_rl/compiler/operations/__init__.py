"""Python's operations on arrays, containers and objects, as symbolic values."""
