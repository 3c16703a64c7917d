"""`ReplayQLearning`'s own options, and its defaults."""

from functools import partial
from typing import Any

from tilecode_rl._checks import whole_number
from tilecode_rl.agents.options import OPTIONS, Option, optional, rate, share
from tilecode_rl.tiling.defaults import FITTED_TILINGS

HORIZON = 100  # Steps: at first, and always where there is no time limit.
SHORTEST_HORIZON, LONGEST_HORIZON = 10, 250
DEFAULTS = {"alpha": 0.3, "lam": 0.5, "epsilon": 0.06}
CONTINUOUS_LAM = 0.7  # With no maximum over actions, values spread more slowly.
GENTLE = {"epsilon": 0.005, "noise": 0.15}  # In place of the defaults, after `learn_from`.
ROWS = {
    "alpha": OPTIONS["alpha"]._replace(
        check=partial(rate, high=1.0),
        help="The share of an error that an update removes. A plain number falls as 1/sqrt(steps).",
    ),
    "epsilon": OPTIONS["epsilon"]._replace(
        help="The chance of starting a held random action. It falls as alpha does."
    ),
    "gamma": OPTIONS["gamma"]._replace(
        help="The discount: 1 - 2 / time limit, within 0.9 to 0.996."
    ),
    "first_gamma": Option(
        1.0, share, "X", "A lower discount to start from: 0.99, unless gamma is given."
    ),
    "lam": OPTIONS["lam"]._replace(help="The weight of longer returns: 0.5, or 0.7 for a Box."),
    "noise": Option(
        0.35,
        share,
        "X",
        "The noise on a Box action, as a share of half its range.",
        changeable=True,
    ),
    "replay_ratio": Option(
        32, partial(whole_number, low=0, high=1024), "N", "Replays a step.", changeable=True
    ),
    "buffer_size": Option(
        500_000, partial(whole_number, low=1024, high=10**7), "N", "The most observations kept."
    ),
    "n_tilings": Option(
        FITTED_TILINGS, optional(partial(whole_number, high=1024)), "N", "The tilings to fit."
    ),
}


def for_task(continuous: bool, limit: int | None, given: dict[str, Any]) -> dict[str, Any]:
    """The defaults that depend on the kind of action, and on the time limit."""
    own = OPTIONS["max_episode_steps"].check("max_episode_steps", given.get("max_episode_steps"))
    limit = min((steps for steps in (limit, own) if steps), default=2 * HORIZON)
    gamma = round(1 - 1 / min(max(limit / 2, SHORTEST_HORIZON), LONGEST_HORIZON), 3)
    discounts = {} if "gamma" in given else {"gamma": gamma, "first_gamma": 1 - 1 / HORIZON}
    return discounts | ({"lam": CONTINUOUS_LAM} if continuous else {})


def gentler(settings: dict[str, Any]) -> dict[str, Any]:
    """The changes that make exploration gentle, where the user left it at its default."""
    usual = DEFAULTS | {"noise": ROWS["noise"].default}
    return {name: value for name, value in GENTLE.items() if settings[name] == usual[name]}
