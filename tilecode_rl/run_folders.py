"""Numbered folders for runs."""

import contextlib
from pathlib import Path


def new_run_folder(parent: Path, name: str) -> Path:
    """Make `<name>_<n>`, numbered as Stable-Baselines3 numbers its runs."""
    parent.mkdir(parents=True, exist_ok=True)
    suffixes = (folder.name.removeprefix(f"{name}_") for folder in parent.glob(f"{name}_*"))
    number = max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=0)
    while True:
        number += 1
        with contextlib.suppress(FileExistsError):  # Another run has just taken it.
            (folder := parent / f"{name}_{number}").mkdir()
            return folder
