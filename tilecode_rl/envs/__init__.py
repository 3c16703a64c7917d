"""Making, describing and rebuilding environments."""
