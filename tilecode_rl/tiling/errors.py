"""Say why the kernel refused a point."""

import math

from tilecode_rl._numba.jit import Floats
from tilecode_rl.tiling.kernel import CLIP, RAISE, Grid


def refusal(grid: Grid, point: Floats, what: str = "the point") -> ValueError:
    """The error for a point that `find_tiles` refused."""
    values = point[: grid.width].tolist()
    for j, value in enumerate(values):
        if math.isnan(value):
            return ValueError(
                f"dimension {j} of {what} is NaN, so it has no tile. "
                "Fix what produced it, or replace the missing value."
            )
    for axis in grid.axes[grid.axes["sine"] < 0]:
        value = values[axis["source"]]
        found = f"dimension {axis['source']} of {what} is {value:g}"
        if axis["beyond"] == RAISE and not axis["low"] <= value <= axis["high"]:
            if f"{value:g}" in (f"{axis['low']:g}", f"{axis['high']:g}"):
                # Such as a bound that was rounded to float32: only more digits show the cause.
                found = f"dimension {axis['source']} of {what} is {value!r}"
            return ValueError(
                f"{found}, outside the range ({axis['low']:g}, {axis['high']:g}). "
                "Widen low and high, or pass out_of_range='clip'."
            )
        if math.isinf(value) and axis["beyond"] != CLIP:
            return ValueError(f"{found}, so it has no tile. Pass finite values.")
        if axis["discrete"] and math.isfinite(value) and not value.is_integer():
            return ValueError(
                f"{found}, but that dimension is discrete. "
                "Pass a whole number, or leave the dimension out of discrete."
            )
    return ValueError(f"{what} changed while it was being tiled. Pass a copy of it.")
