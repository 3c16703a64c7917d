"""Agents: what all of them share, the TD engine, and a folder for each algorithm."""
