"""A search's course as entries of a saved file. Nothing that is read back is trusted."""

import dataclasses
import math
from typing import Any

import numpy as np

from tilecode_rl._checks import real_number, whole_number
from tilecode_rl.agents.search.course import Course
from tilecode_rl.agents.search.evolution import SMALLEST_STEP
from tilecode_rl.agents.search.law import is_law
from tilecode_rl.agents.search.lineage import MOST_EPISODES, Lineage
from tilecode_rl.agents.search.objective import Outcome
from tilecode_rl.agents.search.restarts import Progress
from tilecode_rl.agents.search.rollouts import joined
from tilecode_rl.envs.simulated_play import Played
from tilecode_rl.model.model import Model
from tilecode_rl.model.saving import model_from_saved, model_to_saved
from tilecode_rl.storage import Saved

_METHOD = "MA-ES"  # How a stage draws its candidates. One that another method began starts again.


def store_law(saved: Saved, name: str, law: Model) -> None:
    header, arrays = model_to_saved(law, name)
    saved.header.update(header)
    saved.arrays.update(arrays)


def read_law(saved: Saved, name: str, like: Model) -> Model:
    law = model_from_saved(saved, name)
    if not is_law(law, like):
        raise ValueError(f"{name} is no law for this task")
    return law


def store_course(saved: Saved, course: Course, is_real: bool) -> None:
    """A simulator's batch is played again, but real episodes are kept."""
    progress = course.progress
    store_law(saved, "best", progress.best)
    lineages = [progress.leader, progress.challenger, *progress.waiting]
    for number, lineage in enumerate(lineages):
        if lineage:
            store_law(saved, f"lineage_{number}", lineage.law)
    arrays: list[Any] = [array for outcome in course.outcomes for array in outcome]
    arrays += joined(course.played) if is_real and course.played else ()
    saved.arrays["stage"] = np.concatenate([np.zeros(0), *arrays], axis=None, dtype=np.float64)
    saved.header["search"] = _numbers(progress) | {
        "lineages": [lineage and _numbers(lineage) for lineage in lineages],
        "outcomes": len(course.outcomes),
        "shapes": [array.shape for array in arrays],
        "counted": course.counted,
        "method": _METHOD,
    }


def restore_course(saved: Saved, course: Course) -> None:
    data, like = saved.header["search"], course.progress.best
    leader, challenger, *waiting = (
        each and _lineage(each, read_law(saved, f"lineage_{number}", like))
        for number, each in enumerate(data["lineages"])
    )
    if not all((leader, *waiting)):
        raise ValueError("a lineage is missing")
    led, challenged = (whole_number("an effort", steps, 0) for steps in data["efforts"])
    course.progress = Progress(
        read_law(saved, "best", like),
        leader,
        challenger,
        waiting,
        (led, challenged),
        whole_number("stages", data["stages"], 0),
        whole_number("restarts", data["restarts"], 0),
        real_number("step_cost", data["step_cost"], 0.0),
        imitates=data["imitates"] is True,
        is_unstable=data["is_unstable"] is True,
    )
    if data.get("method") != _METHOD:  # Its outcomes are those of other candidates.
        return
    ends = np.cumsum([0, *(math.prod(shape) for shape in data["shapes"])])
    flat = saved.array("stage", np.float64, (int(ends[-1]),), finite=False)
    arrays = [flat[a:b].reshape(s) for a, b, s in zip(ends, ends[1:], data["shapes"], strict=False)]
    size = len(Outcome._fields)
    stop = size * whole_number("outcomes", data["outcomes"], 0, len(arrays) // size)
    course.outcomes = [Outcome(*arrays[at : at + size]) for at in range(0, stop, size)]
    course.counted = whole_number("counted", data["counted"], 0, 2**60)
    if arrays[stop:]:
        returns, lengths, endings, *rest = arrays[stop:]
        if not (returns.shape == lengths.shape and ((lengths >= 1) & (lengths < 2**40)).all()):
            raise ValueError("its episodes have impossible lengths")
        course.add(Played(returns, lengths.astype(np.int64), endings.astype(np.int64), *rest))


def _numbers(holder: Any) -> dict[str, Any]:
    values = {field.name: getattr(holder, field.name) for field in dataclasses.fields(holder)}
    return {name: x for name, x in values.items() if isinstance(x, int | float | tuple)}


def _lineage(data: dict[str, Any], law: Model) -> Lineage:
    return Lineage(
        law,
        real_number("step_size", data["step_size"], SMALLEST_STEP / 2, 1e100),
        real_number("jitter", data["jitter"], 0.0, 1.0),
        whole_number("episodes", data["episodes"], 1, MOST_EPISODES),
        *(whole_number(name, data[name], 0) for name in ("stages", "stalls")),
        *(real_number(name, data[name], 0.0) for name in ("margin", "bonus")),
    )
