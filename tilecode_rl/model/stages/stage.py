"""What a kind of stage defines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilecode_rl._numba.jit import Floats, inline
from tilecode_rl.model.part import Part


class Signals(NamedTuple):
    """One stage's numbers at this step."""

    inputs: Floats
    state: Floats
    outputs: Floats


@dataclass(frozen=True, eq=False)
class Stage(Part):
    """Maps the observation, or the outputs of the stage before, to new inputs."""

    takes_wide = False  # Whether its code does no more to signals than wide numbers can.

    @property
    def state_size(self) -> int:
        """How many numbers it carries from step to step."""
        return 0

    @property
    def keeps_inputs(self) -> bool:
        """Whether its outputs begin with its inputs."""
        return False

    def output_names(self, inputs: Sequence[str], actions: Sequence[str]) -> list[str]:
        """A name for each output. It raises ValueError unless it fits these inputs and actions."""
        raise NotImplementedError

    @staticmethod
    def apply(stage: Any, signals: Signals, starting: bool) -> None:
        """Compiled: write the outputs from `fields()`, and the state if an episode is starting."""
        raise NotImplementedError

    @staticmethod
    @inline
    def update(stage: Any, signals: Signals, action: Floats) -> None:
        """Compiled: move the state on, once the action is chosen."""
