"""`export`: a model as a file that runs without Python."""

import contextlib
import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import import_extra, significant, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.registry import make_env
from tilecode_rl.exporting.c.header import header_bytes, write_header
from tilecode_rl.exporting.compact import Compact
from tilecode_rl.exporting.describing import describe
from tilecode_rl.exporting.interface import agreement
from tilecode_rl.exporting.lookup import Lookup
from tilecode_rl.exporting.onnx.model import write_onnx
from tilecode_rl.exporting.packing import faithful
from tilecode_rl.exporting.playing import Player
from tilecode_rl.exporting.probes import familiar, scattered
from tilecode_rl.exporting.shrinking import Shrunk, shrink
from tilecode_rl.storage import PathLike, atomic_write, check_replaceable

MAX_BYTES = 2**28  # A header's text is three times its tables, and compilers give up soon after.
_HEADERS, _ONNX = (".h", ".hpp"), ".onnx"
_PROBES = 5_000  # of each kind
_MARK, _MARKED_BYTES = b"tilecode-rl", 400  # Both formats name their writer at the start.


class ExportReport(NamedTuple):
    """What `export` wrote. `str` gives it in sentences."""

    path: Path
    nbytes: int  # A header's tables and code once compiled, or an ONNX file's size.
    method: str  # "exact", "quantised" or "distilled"
    agreement: float  # with the model: the share of equal outputs, or R² for continuous ones
    returns_before: Floats | None  # The model's, on episodes that had no part in shrinking.
    returns_after: Floats | None  # The file's, from the same seed. An exact one is not replayed.

    def __str__(self) -> str:
        text = (
            f"Wrote {self.path}: {self.nbytes:,} bytes, {self.method}, with an agreement of "
            f"{self.agreement:.4f}.\n"
        )
        if self.returns_before is None or self.returns_after is None:
            return text + "Nothing was scored."
        return (
            f"{text}Mean return {significant(self.returns_before.mean())} before and "
            f"{significant(self.returns_after.mean())} after, over {len(self.returns_after):,} "
            "episode(s)."
        )


def export(
    model: Any,
    path: PathLike,
    *,
    max_bytes: int | None = None,
    env: str | gym.Env[Any, Any] | None = None,
    overwrite: bool = False,
) -> ExportReport:
    """Write an agent, a predictor, a clone or an estimator as a C99 header or an ONNX graph.

    `pump.h` defines `int pump_act(const float *observation, float *action)`, or `pump_predict`
    for a model that chooses no actions. `pump.onnx` maps `observation` to `action` or `prediction`.

    Args:
        model: The model.
        path: Its ending, .h or .onnx, chooses the format.
        max_bytes: Shrink the model until its tables and code take no more than this. If nothing
            useful fits, it raises ValueError and writes nothing.
        env: An environment, or its id, in which to shrink and score a policy. With `max_bytes`,
            the default is a copy of the model's own, where there is one.
        overwrite: Whether to replace a file that `export` did not write.
    """
    path = Path(path)
    limit = math.inf if max_bytes is None else whole_number("max_bytes", max_bytes)
    as_onnx = _is_onnx(path)
    _check_target(path, overwrite)
    whole, rng = describe(model), np.random.default_rng(0)
    if env is not None and not whole.interface.acts:
        raise ValueError(f"A {type(model).__name__} chooses no actions to score. Leave out env.")

    def size_of(form: Lookup | Compact) -> int:
        size = header_bytes(form)
        return len(write_onnx(form)) if as_onnx and size <= MAX_BYTES else size

    probes = np.vstack([scattered(whole, _PROBES, rng), familiar(whole, _PROBES, rng)])
    exact = faithful(whole, probes)
    if max_bytes is None and header_bytes(exact) > MAX_BYTES:
        raise ValueError(
            f"The model's tables take {header_bytes(exact):,} bytes, and the limit is "
            f"{MAX_BYTES:,}. Pass max_bytes (--max-bytes) to shrink it."
        )
    if max_bytes is None and env is None:
        share = agreement(whole.heads, whole.outputs(probes), exact.outputs(probes))
        result = Shrunk(exact, "exact", share, None, None)
    else:
        with _player(model if whole.interface.acts else None, env) as player:
            result = shrink(model, whole, exact, min(limit, MAX_BYTES), size_of, player)
    data = write_onnx(result.form) if as_onnx else write_header(result.form, path.stem)
    with atomic_write(path) as file:
        file.write(data)
    return ExportReport(path, len(data) if as_onnx else size_of(result.form), *result[1:])


def _is_onnx(path: Path) -> bool:
    if (suffix := path.suffix.lower()) not in (*_HEADERS, _ONNX):
        raise ValueError(f"{path} names no format. End it in .h for a C header, or in .onnx.")
    if suffix == _ONNX:
        import_extra("onnx", "onnx")
    return suffix == _ONNX


def _check_target(path: Path, overwrite: bool) -> None:
    """A sketch may well have a `pump.h` of its own."""
    check_replaceable(path, overwrite=overwrite)
    if path.exists() and not overwrite:
        with path.open("rb") as file:
            start = file.read(_MARKED_BYTES)
        if start and _MARK not in start:
            raise ValueError(
                f"{path} was not written by export, and would be lost. Give another name, or pass "
                "--overwrite (overwrite=True) to replace it."
            )


@contextlib.contextmanager
def _player(policy: Any, env: Any) -> Iterator[Player | None]:
    real = _own_env(policy) if env is None else make_env(env)
    try:
        yield None if real is None else Player(real)
    finally:
        if real is not None and real is not env:
            real.close()


def _own_env(policy: Any) -> gym.Env[Any, Any] | None:
    """A copy, so that an episode that the agent is in the middle of goes on undisturbed."""
    # A loaded model may have no environment, and one that holds a device cannot be copied.
    with contextlib.suppress(Exception):
        return copy.deepcopy(policy.env)
    return None
