"""Moved to `fit`."""

from tilecode_rl.tiling.fit import find_angles, fitted_options, sample

__all__ = ["find_angles", "fitted_options", "sample"]
