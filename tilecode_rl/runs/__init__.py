"""Run folders, checkpoints, sweeps, and loading of saved models."""
