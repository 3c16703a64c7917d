"""What a model's parts share: their fields are checked once, and then trusted by kernels."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


@dataclasses.dataclass(frozen=True, eq=False)
class Part:
    """A stage, a table, a linear term or a head. Its fields are all that is saved."""

    def fields(self) -> tuple[Any, ...]:
        """What its compiled code is given: by default, its fields in order."""
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self))

    def _hold(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _hold_array(
        self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...], *, finite: bool = True
    ) -> None:
        """Make a field a C-ordered array, with no copy if it is one. `None` is any length but 0."""
        array = np.asarray(getattr(self, name), dtype, order="C")
        pairs = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or not all(n and m in (None, n) for m, n in pairs):
            raise ValueError(
                f"{type(self).__name__}'s {name} has shape {array.shape}, but needs {shape}."
            )
        if finite and not np.isfinite(array).all():
            raise ValueError(f"{type(self).__name__}'s {name} holds NaN or infinity.")
        self._hold(name, array)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
