"""`reasons`, on models whose answers are known."""

import numpy as np
from gymnasium import spaces

from tilecode_rl import Sarsa
from tilecode_rl.model.explain import reasons
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.linear import LinearTerm
from tilecode_rl.model.model import Model


def test_a_tiles_part_is_in_the_lead_over_the_next_action_that_is_allowed():
    model = Sarsa("MountainCar-v0", preset=None, n_tilings=1).model
    model.tables[0].weights[:] = 9, 5, 2

    def text(mask):
        return reasons(model, np.array([-0.5, 0.0]), mask=mask).text

    assert text(None).endswith("lead over the next best by 4")
    assert text([0, 1, 1]).endswith("lead over the next best by 3")
    assert "lead" not in text([0, 0, 1])


def test_a_signal_that_training_met_at_one_value_still_has_its_gain():
    free = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    term = LinearTerm(np.array([[2500.0]]), np.zeros(1))
    model = Model(free, free, [Clipped(0)], linear=term, familiar=[[3], [3]])
    assert "gives 2500 more" in reasons(model, np.array([3.0])).text
