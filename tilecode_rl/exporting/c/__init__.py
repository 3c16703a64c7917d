"""The writer of C headers."""
