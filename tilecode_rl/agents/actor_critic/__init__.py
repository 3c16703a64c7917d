"""A policy and its value, learned together."""
