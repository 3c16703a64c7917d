import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from tilecode_rl import (
    CMAC,
    ActorCritic,
    KATAClassifier,
    Sarsa,
    TDPrediction,
    TileCoder,
    load_demonstrations,
    plots,
    record,
)
from tilecode_rl.model.acting import ModelPolicy
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model
from tilecode_rl.model.stages.memory import OBSERVATION, Cell, Memory
from tilecode_rl.plots.style import COLOURS, GREY


def random_agent(env, **options):
    agent = Sarsa(env, preset=None, n_tilings=4, n_tiles=3, **options)
    agent.weights[:] = np.random.default_rng(0).normal(size=agent.weights.shape)
    return agent


def cells(figure):
    """Each cell's centre and what is drawn there, as the axes place them."""
    image = figure.axes[0].images[0]
    (left, right, bottom, top), data = image.get_extent(), image.get_array()
    assert image.origin == "lower"
    for row, column in np.ndindex(data.shape[:2]):
        x = left + (right - left) * (column + 0.5) / data.shape[1]
        yield x, bottom + (top - bottom) * (row + 0.5) / data.shape[0], data[row, column]


def test_a_slice_shows_the_value_at_each_of_its_states():
    agent = random_agent("CartPole-v1")
    figure = plots.value_map(agent, dims=(3, 0), at=[0, 1.5, -0.1, None], resolution=7)
    for x, y, value in cells(figure):
        assert value == pytest.approx(agent.q_values([y, 1.5, -0.1, x]).max())
    ax = figure.axes[0]
    assert ax.get_xlabel() == "pole angular velocity (rad/s)"
    assert "cart velocity (m/s) = 1.5, pole angle (rad) = -0.1" in ax.get_title()


@pytest.mark.parametrize("angles", [(), [(0, 1)]])
def test_an_angle_is_one_axis_however_it_is_tiled(angles):
    agent = random_agent("Pendulum-v1", angles=angles)
    figure = plots.policy_map(agent, dims=(1, 2), resolution=7)
    for angle, speed, torque in cells(figure):
        assert torque == agent.predict([np.cos(angle), np.sin(angle), speed])[0][0]
    assert figure.axes[0].get_xlim() == (-np.pi, np.pi)
    assert figure.axes[1].get_ylabel() == "torque (N·m)"


def test_a_state_never_visited_is_grey_and_not_the_best_on_the_value_map():
    agent = Sarsa("MountainCar-v0", preset=None, seed=0).learn(1000)
    figure = plots.value_map(agent, resolution=9)
    grey = [value is np.ma.masked for _, _, value in cells(figure)]
    assert grey == [not agent.q_values([x, y]).any() for x, y, _ in cells(figure)]
    assert any(grey)
    assert "grey: untrained" in figure.axes[0].get_title()


def veiled(figure, x, y):
    veil = figure.axes[0].images[1]
    (left, right, bottom, top), alpha = veil.get_extent(), veil.get_array()[..., 3]
    row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
    return alpha[int(row * len(alpha)), int(column * alpha.shape[1])] > 0.5


@pytest.mark.parametrize("draw", [plots.value_map, plots.policy_map])
def test_where_training_never_went_is_greyed_out_though_no_actions_tie(draw):
    figure = draw(ActorCritic("MountainCar-v0", low=[-1.2, -0.07], n_tiles=8, seed=0).learn(3000))
    assert (veiled(figure, -0.5, 0.0), veiled(figure, -1.1, 0.065)) == (False, True)


def test_an_agent_with_memory_and_no_table_is_drawn_around_its_ranges_and_recorded(tmp_path):
    env = gym.make("MountainCarContinuous-v0")
    model = Model(
        env.observation_space,
        env.action_space,
        [Clipped(0, low=-1, high=1)],
        stages=[Memory.of([Cell(OBSERVATION, 0, 1.0)])],
        linear=LinearTerm([[90.0], [5.0], [-90.0]], [0.1]),
        names=["place", "speed"],
        familiar=[[-0.8, -0.02], [0.0, 0.02]],
    )
    figure = plots.policy_map(ModelPolicy(model), resolution=12)
    assert (veiled(figure, -0.4, 0.0), veiled(figure, -0.4, 0.028)) == (False, True)
    assert figure.axes[0].get_xlim() == pytest.approx((-1.0, 0.2))
    assert all(push == pytest.approx(0.1 + 5 * speed) for _, speed, push in cells(figure))
    with pytest.raises(ValueError, match="no values"):
        plots.value_map(ModelPolicy(model))
    record(ModelPolicy(model), env, tmp_path / "log.csv", n_episodes=2, max_steps=9)
    log = load_demonstrations(tmp_path / "log.csv")
    moves = np.where(log.episode_starts, 0, np.diff(log.observations[:, 0], prepend=0))
    assert log.actions == pytest.approx(0.1 + 90 * moves + 5 * log.observations[:, 1], abs=1e-6)
    panels = plots.episode(ModelPolicy(model), env, max_steps=9).axes
    assert panels[0].get_ylabel() == "place"
    assert panels[2].lines[0].get_ydata() == pytest.approx(log.actions[:9])


def test_a_policy_map_has_a_cell_per_discrete_state_and_the_legends_colours():
    agent = Sarsa("Blackjack-v1", preset=None, seed=0).learn(300)
    figure = plots.policy_map(agent, at=[0, 0, 1])
    seen = set()
    for total, card, colour in cells(figure):
        values = agent.q_values((round(total), round(card), 1))
        expected = GREY if values[0] == values[1] else COLOURS[values.argmax()]
        assert to_hex(colour) == expected.lower()
        seen.add(expected)
    assert figure.axes[0].images[0].get_array().shape[:2] == (11, 32)
    legend = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert (legend, len(seen)) == (["stick", "hit", "no preference"], 3)


def test_actions_that_do_not_start_at_zero_keep_their_colours():
    env = gym.wrappers.TransformAction(
        gym.make("MountainCar-v0"), lambda a: a + 1, gym.spaces.Discrete(3, start=-1)
    )
    agent = random_agent(env)
    for x, y, colour in cells(plots.policy_map(agent, resolution=5)):
        assert to_hex(colour) == COLOURS[agent.predict([x, y])[0] + 1].lower()


def test_one_dimension_gives_a_line_and_no_surface():
    values = CMAC(TileCoder([0], [1]))
    values.update([0.3], 1.0, alpha=1.0)
    x, y = plots.value_map(values).axes[0].lines[0].get_data()
    assert y == pytest.approx(values.value(x[:, None]).ravel())
    with pytest.raises(ValueError, match="two dimensions"):
        plots.value_surface(values)


def test_the_cost_to_go_is_the_negated_value():
    agent = TDPrediction("MountainCar-v0", initial_value=-7.0)
    surface = plots.value_surface(agent, cost=True, resolution=4).axes[0].collections[0]
    assert surface.get_array().tolist() == pytest.approx([7.0] * 9)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"dims": (0, 1)}, "count as one"),
        ({"dims": (0, 3)}, "from 0 to 2"),
        ({"at": [0, 0]}, "takes 3"),
        ({"names": ["a"]}, "each of the 3"),
        ({"resolution": 10**6}, "resolution"),
    ],
)
def test_a_bad_slice_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        plots.value_map(random_agent("Pendulum-v1"), **options)


@pytest.mark.filterwarnings("error")
def test_regions_show_each_points_class_under_the_columns_names():
    X = pd.DataFrame(np.random.default_rng(0).random((300, 2)), columns=["width", "height"])
    y = np.where(X["width"] > 0.4, "wide", "narrow")
    classifier = KATAClassifier().fit(X, y)
    figure = plots.decision_regions(classifier, X, y, resolution=7)
    for *point, colour in cells(figure):
        label = classifier.predict(pd.DataFrame([point], columns=X.columns))[0]
        assert to_hex(colour) == COLOURS[int(label == "wide")].lower()
    ax = figure.axes[0]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("width", "height")
    assert sum(len(dots.get_offsets()) for dots in ax.collections) == 300


def test_the_filled_tiles_are_those_that_share_the_points_indices():
    coder = TileCoder([0, -1], [1, 1], n_tilings=4, n_tiles=3, wrap=[0])
    point, ax = [0.02, 0.3], plots.tilings(coder, [0.02, 0.3]).axes[0]
    for other in np.random.default_rng(0).uniform(coder.low, coder.high, (200, 2)):
        inside = [patch for patch in ax.patches if patch.get_bbox().contains(*other)]
        shared = np.flatnonzero(coder.indices(other) == coder.indices(point))
        assert [to_hex(p.get_edgecolor()) for p in inside] == [COLOURS[t].lower() for t in shared]


def test_maps_reach_tensorboard_during_training_and_are_thinned(tmp_path):
    maps = plots.TensorBoardMaps()
    agent = Sarsa("MountainCar-v0", preset=None, tensorboard_log=tmp_path)
    maps.write(agent.learn(5000, callback=maps))
    events = EventAccumulator(str(tmp_path / "Sarsa_1")).Reload()
    for tag in ("maps/value", "maps/policy"):
        assert [event.step for event in events.Tensors(tag)] == [1000, 5000]
    with pytest.raises(ValueError, match="tensorboard_log"):
        maps.write(Sarsa("MountainCar-v0"))


def test_a_region_far_from_every_sample_is_grey_and_not_the_first_class():
    classifier = KATAClassifier(n_tiles=8, bounds=([0, 0], [1, 1])).fit([[0, 0], [1, 1]], [0, 1])
    picture = plots.decision_regions(classifier, resolution=21).axes[0].images[0].get_array()
    diagonal = [to_hex(picture[place, place]).upper() for place in (0, 10, 20)]
    assert diagonal == [COLOURS[0], GREY, COLOURS[1]]


@pytest.mark.parametrize(
    ("env", "shape"), [("FrozenLake-v1", (4, 4)), ("CliffWalking-v1", (4, 12))]
)
def test_a_grid_world_is_drawn_as_its_grid_with_the_first_row_on_top(env, shape):
    agent = Sarsa(env, preset=None)
    agent.weights[agent.coder.indices([shape[1] + 2]), 1] = 1  # Row 1, column 2.
    ax = plots.policy_map(agent).axes[0]
    arrow = "↓" if env == "FrozenLake-v1" else "→"
    assert [text.get_position() for text in ax.texts if text.get_text() == arrow] == [(2, 1)]
    assert ax.yaxis_inverted()
    values = plots.value_map(agent).axes[0].images[0].get_array()
    assert (values.shape, np.argwhere(values > 0).tolist()) == (shape, [[1, 2]])
    with pytest.raises(ValueError, match="does not fit"):
        plots.policy_map(agent, grid=(3, 3))


def test_large_units_and_many_tilings_stay_readable():
    figure = plots.tilings(TileCoder([3e5, 0], [5e5, 1], n_tilings=32, n_tiles=8))
    figure.draw_without_rendering()
    (ax,) = figure.axes
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    assert (len(ax.patches), len(ax.collections)) == (32, 0)
