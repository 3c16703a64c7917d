"""Tile coding as a Gymnasium wrapper, for other people's learners."""
