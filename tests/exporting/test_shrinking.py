"""`max_bytes`: what is written fits, and does what the report says."""

import shutil
import subprocess
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from tilecode_rl import CMACRegressor, KATAClassifier, Sarsa, evaluate, export, load
from tilecode_rl.exporting import distilling, shrinking
from tilecode_rl.exporting.c.header import write_header
from tilecode_rl.exporting.designs import Design, draw_tilings, fit_axes
from tilecode_rl.exporting.fitting import Teacher
from tilecode_rl.exporting.interface import Domain, Interface
from tilecode_rl.exporting.onnx.model import write_onnx
from tilecode_rl.exporting.playing import Testbed as Bed
from tilecode_rl.exporting.probes import Prober

SAVED = Path(__file__).parents[1] / "data" / "format_1"


@pytest.fixture(scope="module", autouse=True)
def brief():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shrinking, "_STATES", 5000)
        patch.setattr(shrinking, "_SCORED_STEPS", 4000)
        patch.setattr(shrinking, "_SCORED_EPISODES", 20)
        patch.setattr(distilling, "_ROUNDS", (2, 2, 1))
        patch.setattr(distilling, "_SCREENING_UPDATES", 15_000)
        patch.setattr(distilling, "_TRIAL_STEPS", {True: 10_000, False: 500})
        yield


@pytest.fixture(scope="module")
def car():
    return Sarsa("MountainCar-v0", seed=0).learn(1_000_000)


@pytest.fixture(scope="module")
def reports(car, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shrunk")
    sizes = {"exact": 2**20, "quantised": 30_000, "distilled": 1024}
    return {n: export(car, folder / f"{n}.h", max_bytes=size) for n, size in sizes.items()}, sizes


def test_the_header_scores_what_the_report_says(car, reports, compiled):
    library = compiled([report.path for report in reports[0].values()])
    before = evaluate(car, "MountainCar-v0", n_episodes=20)
    for method, report in reports[0].items():
        assert (report.method, report.returns_before.tolist()) == (method, before.tolist())
        assert report.nbytes <= reports[1][method]

        def act(observation, path=report.path):
            return int(library.run(path, [observation])[0][0, 0])

        after = evaluate(act, "MountainCar-v0", n_episodes=20)
        assert after.tolist() == report.returns_after.tolist()
        assert after.mean() > before.mean() - 3


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs gcc-arm-none-eabi")
@pytest.mark.parametrize("core", ["cortex-m0", "cortex-m4"])
def test_the_size_covers_tables_and_code_on_a_microcontroller(reports, core, tmp_path):
    for name, report in reports[0].items():
        source, built = tmp_path / "use.c", tmp_path / "use.o"
        call = f"int use(const float *x, float *y) {{ return {name}_act(x, y); }}"
        source.write_text(f'#include "{report.path}"\n{call}\n')
        flags = [f"-mcpu={core}", "-mthumb", "-Os", "-c", "-o", built]
        subprocess.run(["arm-none-eabi-gcc", source, *flags], check=True)
        flash, data, zeroed = subprocess.check_output(["arm-none-eabi-size", built]).split()[6:9]
        assert (0.8 * report.nbytes < int(flash) <= report.nbytes, data, zeroed) == (
            True,
            b"0",
            b"0",
        )
        needed = subprocess.check_output(["arm-none-eabi-nm", "-u", built], text=True)
        assert ("__aeabi_d" in needed, "__aeabi_f" in needed) == (
            name == "exact",
            name != "distilled",
        )


@pytest.mark.parametrize(("size", "cause"), [(100, "the smallest policy takes"), (500, "return")])
def test_nothing_is_written_if_nothing_useful_fits(car, size, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(distilling, "MAX_ROWS", 1)
    with pytest.raises(ValueError, match=f"Nothing useful fits in {size} bytes: .*{cause}"):
        export(car, tmp_path / "car.h", max_bytes=size)
    assert list(tmp_path.iterdir()) == []


def test_an_estimator_is_distilled_where_its_data_were(compiled, tmp_path):
    rng = np.random.default_rng(0)
    t = rng.uniform(0, 3, 2000)
    x = np.column_stack([t, 50 * t + rng.normal(size=2000)])  # A thin band of the box.
    model = CMACRegressor(n_tilings=8).fit(x, np.sin(2 * t))
    report = export(model, tmp_path / "wave.h", max_bytes=1000)
    found, _ = compiled([report.path]).run(report.path, x)
    assert (report.method, report.returns_after) == ("distilled", None)
    assert np.mean((found[:, 0] - np.sin(2 * t)) ** 2) < 0.01


def test_noise_cannot_be_distilled(tmp_path):
    rng = np.random.default_rng(0)
    model = KATAClassifier(n_tilings=2, n_tiles=40).fit(
        rng.random((9000, 2)), rng.random(9000) > 0.5
    )
    with pytest.raises(ValueError, match=r"an agreement of 0\.[567]"):
        export(model, tmp_path / "noise.h", max_bytes=700)


def test_shrinking_leaves_the_agents_episode_alone(tmp_path):
    agent = Sarsa(gym.make("MountainCar-v0"), backend="gymnasium", seed=0).learn(50)
    state = np.copy(agent.env.unwrapped.state)
    assert len(export(agent, tmp_path / "car.h", max_bytes=2**20).returns_before) == 20
    assert np.array_equal(agent.env.unwrapped.state, state)


def student_of(model, rng, far=1e9):
    whole, prober = model.model, Prober(model.model, rng)
    states = np.vstack([prober.scattered(500), prober.familiar(500)])
    teacher = Teacher(whole, states)
    examples = teacher.label(states)
    axes = fit_axes(whole, examples)
    tilings = draw_tilings(Design(5, 2, 0.5, True), axes, states, teacher.domain.whole)
    order = np.arange(len(states))
    student = teacher.fit(axes, tilings._replace(n_rows=101), examples, order, sloped=True)
    return student, teacher.domain.nearest(np.vstack([states, 3 * states, far * states]))


def interface_of(student):
    return Interface("A student", True, Domain.of(student), np.zeros((2, student.width)))


@pytest.fixture(scope="module")
def students():
    rng, found = np.random.default_rng(0), {}
    wrapped = Sarsa("Pendulum-v1", preset=None, n_tiles=3, wrap=[2], seed=0).learn(2000)
    found["wrapped"] = student_of(wrapped, rng, far=20)  # Floats lose count of very many turns.
    found["tabular"] = student_of(Sarsa("CliffWalking-v1", seed=0).learn(2000), rng)
    for name in ("clone_continuous", "clone_discrete", "kata_classifier_wide", "TDPrediction"):
        found[name] = student_of(load(SAVED / f"{name}.npz"), rng)
    return found


def test_a_distilled_header_computes_what_python_scored(students, compiled, tmp_path):
    for name, (student, _) in students.items():
        (tmp_path / f"{name}.h").write_bytes(write_header(student, interface_of(student), name))
    library = compiled([tmp_path / f"{name}.h" for name in students])
    for name, (student, points) in students.items():
        wanted = student.outputs(points)
        found, _ = library.run(tmp_path / f"{name}.h", points, wanted.shape[1])
        assert np.isclose(found, wanted, atol=1e-4).mean() > 0.999, name
        assert len(np.unique(wanted)) > 1
        assert library.run(tmp_path / f"{name}.h", points[:1] * np.nan, wanted.shape[1])[1] == [1]


def test_a_distilled_graph_computes_what_python_scored(students, run_onnx, tmp_path):
    for name, (student, points) in students.items():
        (tmp_path / "small.onnx").write_bytes(write_onnx(student, interface_of(student)))
        found = run_onnx(tmp_path / "small.onnx")(points).reshape(len(points), -1)
        assert np.allclose(found, student.outputs(points), atol=1e-4), name


def test_practice_on_the_simulator_matches_the_real_environment(students):
    student, _ = students["wrapped"]
    player = Bed(gym.make("Pendulum-v1"), interface_of(student), None)
    quick, real = player.simulate(student, 3, 400), player.play(student, 3, 400)
    assert player.compiled
    assert all(np.allclose(a, b) for a, b in zip(quick, real, strict=True))
