"""Symbolic values, the control flow that merges them, and the memory that keeps them."""
