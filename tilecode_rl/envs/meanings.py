"""What the numbers of Gymnasium's own environments mean."""

from typing import NamedTuple


class Meaning(NamedTuple):
    """Both positions of an angle bear the angle's name. `dims` is the most telling slice."""

    observations: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    angles: tuple[tuple[int, int], ...] = ()
    dims: tuple[int, ...] | None = None

    @property
    def positions(self) -> list[str]:
        """A name for each number of the observation, telling an angle's cosine from its sine."""
        names = list(self.observations)
        for pair in self.angles:
            for part, position in zip(("cosine", "sine"), pair, strict=True):
                names[position] = f"{part} of {names[position].removesuffix(' (rad)')}"
        return names


_CAR = ("position (m)", "velocity (m/step)")
_MEANINGS = {
    "MountainCar": Meaning(_CAR, ("push left", "coast", "push right")),
    "MountainCarContinuous": Meaning(_CAR, ("force (share of full power)",)),
    "CartPole": Meaning(
        (
            "cart position (m)",
            "cart velocity (m/s)",
            "pole angle (rad)",
            "pole angular velocity (rad/s)",
        ),
        ("push left", "push right"),
        dims=(2, 3),
    ),
    "Acrobot": Meaning(
        (
            *["first joint's angle (rad)"] * 2,
            *["second joint's angle (rad)"] * 2,
            "first joint's velocity (rad/s)",
            "second joint's velocity (rad/s)",
        ),
        ("torque −1 N·m", "no torque", "torque +1 N·m"),
        angles=((0, 1), (2, 3)),
        dims=(0, 4),
    ),
    "Pendulum": Meaning(
        (*["angle from upright (rad)"] * 2, "angular velocity (rad/s)"),
        ("torque (N·m)",),
        angles=((0, 1),),
    ),
    "LunarLander": Meaning(
        (
            "horizontal position (half-screens)",
            "height (half-screens)",
            "horizontal velocity (scaled)",
            "vertical velocity (scaled)",
            "angle (rad)",
            "angular velocity (scaled)",
            "left leg down",
            "right leg down",
        ),
        ("no engine", "left engine", "main engine", "right engine"),
        dims=(1, 3),
    ),
    "Blackjack": Meaning(("player's sum", "dealer's card", "usable ace"), ("stick", "hit")),
    "FrozenLake": Meaning(("square",), ("left", "down", "right", "up")),
    "FrozenLake8x8": Meaning(("square",), ("left", "down", "right", "up")),
    "CliffWalking": Meaning(("square",), ("up", "right", "down", "left")),
}


def meaning_of(env_id: str | None, width: int) -> Meaning:
    """The names for an environment, unless a wrapper has changed its observation's width."""
    meaning = _MEANINGS.get(str(env_id).rpartition("-v")[0], Meaning())
    return meaning if len(meaning.observations) == width else Meaning()
