"""What an exported function takes and gives, whichever tables lie between."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.conversions import Conversions
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.kernel import CLIP, RAISE

FLOAT_MAX = float(np.finfo(np.float32).max)


class Domain(NamedTuple):
    """The float32 observations that a model accepts. NaN lies between no limits."""

    lowest: NDArray[np.float32]
    highest: NDArray[np.float32]
    whole: NDArray[np.bool_]

    @classmethod
    def of(cls, model: Model, *, finite: bool = False) -> Self:
        """What the model accepts, less the infinities if `finite`."""
        finite = finite or bool(model.stages or model.linear)
        highest = np.full(model.width, FLOAT_MAX if finite else np.inf, np.float32)
        lowest, whole = -highest, np.zeros(model.width, bool)
        for axis in model.observed_axes():
            j = axis["source"]
            whole[j] |= axis["discrete"]
            if axis["beyond"] == RAISE:
                lowest[j], highest[j] = -_rounded_down(-axis["low"]), _rounded_down(axis["high"])
            elif axis["beyond"] != CLIP and axis["sine"] < 0:
                lowest[j], highest[j] = -FLOAT_MAX, FLOAT_MAX
        return cls(lowest, highest, whole)

    def nearest(self, points: Floats) -> Floats:
        """The accepted points that lie nearest to these."""
        points = points.clip(self.lowest.clip(-FLOAT_MAX), self.highest.clip(None, FLOAT_MAX))
        return np.where(self.whole, points.round(), points).astype(np.float32).astype(np.float64)


class Interface(NamedTuple):
    """The exported function, seen from outside. Its arrays are in the model's units."""

    title: str
    acts: bool  # Whether the output is an action, or else a prediction.
    domain: Domain
    familiar: Floats  # (2, width)
    conversions: Conversions = Conversions()
    labels: Array | None = None  # Classes that a float cannot hold. The output is their number.

    @property
    def output(self) -> str:
        return "action" if self.acts else "prediction"

    @property
    def plant_ranges(self) -> NDArray[np.float32]:
        """`familiar`, in the units that the file takes."""
        affine = self.conversions.observation
        ranges = np.sort(affine.invert(self.familiar), axis=0) if affine else self.familiar
        return ranges.clip(-FLOAT_MAX, FLOAT_MAX).astype(np.float32)

    def received(self, points: Floats) -> Floats:
        """What the file's model sees of these points, once the caller has put them in floats."""
        if affine := self.conversions.observation:
            points = affine.apply(affine.invert(points).astype(np.float32).astype(np.float64))
        return self.domain.nearest(points)

    def wrapper_notes(self) -> list[str]:
        """Sentences on the wrappers that the model learned under."""
        included, left_out = (", ".join(names) for names in self.conversions[2:4])
        notes: Any = (
            included and f"It does the work of these wrappers itself: {included}.",
            left_out
            and f"It leaves out these wrappers, whose work the caller must do: {left_out}.",
        )
        return list(filter(None, notes))


def _rounded_down(value: float) -> np.float32:
    near = np.float32(value)
    return near if float(near) <= value else np.nextafter(near, np.float32(-np.inf))
