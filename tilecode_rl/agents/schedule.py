"""A setting that changes as training goes on."""

from dataclasses import dataclass

from tilecode_rl._checks import real_number, whole_number


@dataclass(frozen=True)
class Schedule:
    """A straight line from `start` to `end` over the agent's first `steps` steps, then `end`.

    >>> Schedule(1.0, 0.0, 100)(25)
    0.75
    """

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "start", real_number("A schedule's start", self.start))
        object.__setattr__(self, "end", real_number("A schedule's end", self.end))
        object.__setattr__(self, "steps", whole_number("A schedule's steps", self.steps, 1, 2**62))

    def __call__(self, step: int) -> float:
        """The value after `step` steps."""
        return self.start + (self.end - self.start) * min(step / self.steps, 1.0)
