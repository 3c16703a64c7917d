"""Grids of settings, over seeds."""
