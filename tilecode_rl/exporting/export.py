"""`export`: a model as a file that runs without Python."""

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import import_extra, significant, whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.binding import HasEnv
from tilecode_rl.envs.conversions import Conversions
from tilecode_rl.envs.policies import Policy
from tilecode_rl.exporting.c.header import header_bytes, is_our_header, write_header
from tilecode_rl.exporting.interface import FLOAT_MAX, Domain, Interface
from tilecode_rl.exporting.onnx.model import is_our_graph, write_onnx
from tilecode_rl.exporting.playing import Testbed, opened
from tilecode_rl.exporting.shrinking import Shrinker
from tilecode_rl.model.coverage import familiar_range
from tilecode_rl.model.heads.head import Choice
from tilecode_rl.model.model import WHOLE_FLOATS, Model
from tilecode_rl.storage import PathLike, atomic_write, check_replaceable

MAX_BYTES = 2**28  # A header's text is three times its tables, and compilers give up soon after.
_HEADERS, _ONNX = (".h", ".hpp"), ".onnx"


class ExportReport(NamedTuple):
    """What `export` wrote. `str` gives it in sentences."""

    path: Path
    nbytes: int  # A header's tables and code once compiled, or an ONNX file's size.
    method: str  # "exact", "quantised" or "distilled"
    agreement: float  # with the model: the share of equal outputs, or R² for continuous ones
    returns_before: Floats | None  # The model's, on episodes that had no part in shrinking.
    returns_after: Floats | None  # The file's, from the same seed.
    worst_gap: float  # The most that an output differed from the model's, in the plant's units.
    notes: tuple[str, ...]  # On the wrappers that the model learned under.

    def __str__(self) -> str:
        before, after, score = self.returns_before, self.returns_after, "Nothing was scored."
        if before is not None and after is not None:
            score = (
                f"Mean return {_with_error(before)} before and {_with_error(after)} after "
                f"(± a standard error), over {len(after):,} episode(s)."
            )
        written = (
            f"Wrote {self.path}: {self.nbytes:,} bytes, {self.method}, with an agreement of "
            f"{self.agreement:.4f} and a worst gap of {self.worst_gap:.3g}."
        )
        return "\n".join([written, *self.notes, score])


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
    for a model that chooses no actions, or only `pump_step` for one with memory. `pump.onnx` maps
    `observation` to `action` or `prediction`.

    Args:
        model: The model.
        path: Its ending, .h or .onnx, chooses the format.
        max_bytes: Shrink the model until its tables and code take no more than this. If nothing
            useful fits, it raises ValueError and writes nothing.
        env: An environment, or its id, in which to shrink and score a policy. With `max_bytes`,
            the default is a copy of the model's own, if that is surely a simulation.
        overwrite: Whether to replace a file that `export` did not write.
    """
    path = Path(path)
    limit = MAX_BYTES if max_bytes is None else min(whole_number("max_bytes", max_bytes), MAX_BYTES)
    as_onnx = _is_onnx(path)
    _check_target(path, overwrite)
    owner, whole = model, _model_of(model)
    if env is not None and not isinstance(owner, Policy):
        raise ValueError(f"A {type(owner).__name__} chooses no actions to score. Leave out env.")
    plays = isinstance(owner, Policy) and not (max_bytes is None and env is None)
    with opened(owner if plays else None, env) as real:
        interface = _interface(owner, whole, real)

        def size_of(form: Model) -> int:
            size = header_bytes(form, interface)
            return len(write_onnx(form, interface)) if as_onnx and size <= MAX_BYTES else size

        shrinker = Shrinker(whole, interface, size_of)
        if max_bytes is None and (size := header_bytes(shrinker.exact, interface)) > MAX_BYTES:
            raise ValueError(
                f"The model's tables take {size:,} bytes, and the limit is {MAX_BYTES:,}. "
                "Pass max_bytes (--max-bytes) to shrink it."
            )
        if real is not None:
            shrinker.score_in(Testbed(real, interface, owner), owner)
        form, *figures = shrinker.shrink(limit)
    data = write_onnx(form, interface) if as_onnx else write_header(form, interface, path.stem)
    with atomic_write(path) as file:
        file.write(data)
    notes = tuple(interface.wrapper_notes())
    if interface.conversions.left_out:
        warnings.warn(f"{path} takes and gives the model's own numbers. {notes[-1]}", stacklevel=2)
    return ExportReport._make((path, len(data) if as_onnx else size_of(form), *figures, notes))


def _model_of(owner: Any) -> Model:
    if not hasattr(type(owner), "model") or not isinstance(model := owner.model, Model):
        raise ValueError(
            f"A {type(owner).__name__} cannot be exported. Pass an agent, a predictor, a clone or "
            "an estimator of tilecode-rl's; load(path) opens a saved one."
        )
    if not all(np.isfinite(table.weights).all() for table in model.tables):
        raise ValueError("The model's weights hold NaN or infinity. Train it with a lower alpha.")
    largest = max((np.abs(h.values).max() for h in model.heads if isinstance(h, Choice)), default=0)
    if largest > (FLOAT_MAX if model.output_space.dtype.kind == "f" else WHOLE_FLOATS):
        raise ValueError(f"A float cannot hold the action {largest:g}. Renumber the actions.")
    return model


def _interface(owner: Any, model: Model, env: gym.Env[Any, Any] | None) -> Interface:
    title, acts, labels = type(owner).__name__, isinstance(owner, Policy), None
    conversions = None
    if isinstance(owner, HasEnv):
        title += f" for {owner.env_id}" if owner.env_id and acts else ""
        conversions = owner.conversions
    conversions = conversions or (Conversions() if env is None else Conversions.of(env))
    if not acts:
        conversions = conversions._replace(action=None)
    if hasattr(owner, "classes_") and isinstance(head := model.heads[0], Choice):
        labels = None if head.values[:, 0].tolist() == owner.classes_.tolist() else owner.classes_
    domain = Domain.of(model, finite=hasattr(owner, "fit"))  # scikit-learn refuses infinity.
    return Interface(title, acts, domain, familiar_range(model), conversions, labels)


def _with_error(returns: Floats) -> str:
    error = returns.std(ddof=1) / len(returns) ** 0.5
    return f"{significant(returns.mean())} ± {significant(error)}"


def _is_onnx(path: Path) -> bool:
    if (suffix := path.suffix.lower()) not in (*_HEADERS, _ONNX):
        raise ValueError(f"{path} names no format. End it in .h for a C header, or in .onnx.")
    if suffix == _ONNX:
        import_extra("onnx", "onnx")
    return suffix == _ONNX


def _check_target(path: Path, overwrite: bool) -> None:
    """A sketch may well have a `pump.h` of its own."""
    check_replaceable(path, overwrite=overwrite)
    data = path.read_bytes() if path.exists() and not overwrite else b""
    if data and not (is_our_header(data) or is_our_graph(data)):
        raise ValueError(
            f"{path} was not written by export, or was edited since, and would be lost. Give "
            "another name, or pass --overwrite (overwrite=True) to replace it."
        )
