import numpy as np
import pytest

from tilecode_rl import evaluate, plots


def pump(observation):
    return 2 if observation[1] >= 0 else 0


def test_policies_share_a_start_and_each_panel_holds_what_happened():
    figure = plots.episode({"pump": pump, "$idle$": lambda _: 1}, "MountainCar-v0", seed=3)
    position, velocity, action, reward = (
        [line.get_ydata() for line in ax.lines] for ax in figure.axes
    )
    assert position[0][0] == position[1][0]
    assert np.allclose(np.diff(position[1]), velocity[1][1:], atol=1e-6)
    assert action[0].tolist() == np.where(velocity[0] >= 0, 2, 0).tolist()
    (total,) = evaluate(pump, "MountainCar-v0", n_episodes=1, seed=3)
    assert [rewards.sum() for rewards in reward] == [total, -200]
    keys = [text.get_text() for text in figure.legends[0].texts]
    assert keys == [f"pump: return {total:.2f}", r"\$idle\$: return -200.00"]
    assert figure.axes[0].get_ylabel() == "position (m)"


def test_options_dims_and_a_limit_choose_what_is_drawn():
    start = {"options": {"x_init": 0, "y_init": 0}, "max_steps": 3}
    figure = plots.episode(lambda _: np.zeros(1, np.float32), "Pendulum-v1", dims=[0], **start)
    assert [ax.lines[0].get_ydata().tolist() for ax in figure.axes] == [[1] * 3, [0] * 3, [0] * 3]
    with pytest.raises(ValueError, match="from 0 to 1"):
        plots.episode(pump, "MountainCar-v0", dims=[2])
