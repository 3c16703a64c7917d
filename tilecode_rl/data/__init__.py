"""Reading and writing recorded behaviour."""
