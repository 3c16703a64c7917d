"""Demonstrations, and policies cloned from them."""
