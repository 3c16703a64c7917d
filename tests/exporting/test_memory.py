"""A linear law with memory and hats is a small header, and its files act as Python does."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from tilecode_rl import TileCoder, export
from tilecode_rl.exporting.packing import memories
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.nearest import Nearest
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.memory import ACTION, CELL, OBSERVATION, Cell, Memory
from tilecode_rl.model.stages.mixing import Mixing
from tilecode_rl.model.table import Table

RNG = np.random.default_rng(0)
CELLS = [Cell(OBSERVATION, j, rate) for j in (0, 1) for rate in (0.5, 0.1, 0.03)]
CELLS += [Cell(ACTION, 0, rate, 3.0) for rate in (1, 0.1, 0.03)]
CELLS += [Cell(CELL, 6, 1.0), Cell(CELL, 1, 0.2), Cell(CELL, 9, 1.0, 2.0)]
CODER = TileCoder([-1.1, -1], [1, 1.3], n_tilings=2, n_tiles=8, groups=[[0], [1]])
LAW = Model(
    Box(-np.inf, np.inf, (2,)),
    Box(0, 6, (1,)),
    [Clipped(0, 1.5, 3.0, 0, 6)],
    [Table(CODER, RNG.normal(size=(CODER.n_features, 1)), sources=[0, 3], kernel="hat")],
    [Memory.of(CELLS)],
    LinearTerm(RNG.normal(0, 0.1, (14, 1)), [0.2]),
    names=["set point", "reading"],
    familiar=[[-1, -2], [1, 2]],
)
LEVELS = replace(LAW, output_space=Discrete(5, start=1), heads=[Nearest(0, range(1, 6))], tables=())
LEVELS = LEVELS.with_parameters(np.r_[2, -1, LEVELS.parameters[2:-1], 2])
POINTS = np.float32(RNG.normal(size=(300, 2)))


def in_python(model, masks=()):
    act = ModelPolicy(model).controller()
    return np.ravel([act(point, mask) for point, mask in itertools.zip_longest(POINTS, masks)])


@pytest.mark.parametrize("model", [LAW, LEVELS])
def test_the_header_is_small_and_a_refusal_leaves_its_state_alone(model, compiled, tmp_path):
    report = export(ModelPolicy(model), tmp_path / "heater.h")
    assert (report.method, report.nbytes < 2048) == ("exact", True)
    assert "heater_act" not in report.path.read_text()
    library = compiled([report.path], "-O2")
    actions, statuses = library.run(report.path, np.insert(POINTS, [0, 9], [np.inf, 0], axis=0))
    assert np.flatnonzero(statuses).tolist() == [0, 10]
    assert actions[statuses == 0, 0] == pytest.approx(in_python(model), abs=1e-5)
    assert np.array_equal(library.familiar[statuses == 0], model.is_familiar(POINTS))


@pytest.mark.parametrize("model", [LAW, replace(LEVELS, uses_action_masks=True)])
def test_the_graph_carries_a_state_for_each_row(model, run_onnx, tmp_path):
    graph = run_onnx(export(ModelPolicy(model), tmp_path / "heater.onnx").path)
    masks = np.random.default_rng(1).random((len(POINTS), 5)) < [0.5, 0.5, 0.5, 0.5, 2]
    state, actions = np.full((2, 12), np.nan, np.float32), []
    for step, (point, mask) in enumerate(zip(POINTS, masks, strict=True)):
        more = {"action_mask": mask[None]} if model.mask_size else {}
        starts = np.array([step == 0, True])
        action, state = graph([point, point], state=state, episode_start=starts, **more)
        actions.append(action.ravel())
    wanted = in_python(model, masks) if model.mask_size else in_python(model)
    first = model.outputs(POINTS, masks=masks if model.mask_size else None)[:, 0]
    assert np.transpose(actions) == pytest.approx(np.array([wanted, first]), abs=1e-4)


def test_to_fit_it_is_quantised_but_its_memory_is_never_distilled_away(compiled, tmp_path):
    mixing = Mixing(np.eye(14) + np.random.default_rng(2).normal(0, 0.1, (14, 14)))
    model, path = replace(LAW, stages=[*LAW.stages, mixing]), tmp_path / "heater.h"
    report = export(ModelPolicy(model), path, max_bytes=2800)
    assert (report.method, "double" in path.read_text()) == ("quantised", False)
    assert compiled([path]).run(path, POINTS)[0][:, 0] == pytest.approx(in_python(model), abs=1e-3)
    with pytest.raises(ValueError, match="with memory cannot be shrunk"):
        export(ModelPolicy(model), path, max_bytes=900)


def test_forms_are_compared_in_the_states_that_memory_reaches():
    states = memories(LAW, np.float64(POINTS[:150]))
    assert states[1:, 0][:99] == pytest.approx((states[:-1, 0] + POINTS[:149, 0])[:99] / 2)


def test_a_refusal_names_the_smallest_form_and_not_the_last(tmp_path):
    gains = np.zeros((14, 1))
    policy = ModelPolicy(replace(LAW, tables=(), linear=LinearTerm(gains, [0.2])))
    whole = export(policy, tmp_path / "heater.h").nbytes
    with pytest.raises(ValueError, match="below about") as refusal:
        export(policy, tmp_path / "heater.h", max_bytes=100)
    assert int(re.search(r"about ([\d,]+)", str(refusal.value))[1].replace(",", "")) <= whole
