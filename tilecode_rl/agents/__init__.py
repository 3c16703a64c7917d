"""Temporal-difference agents and their presets."""
