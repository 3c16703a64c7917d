"""How a user reads an agent's settings, and changes those that can change."""

import copy
import warnings
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tilecode_rl._checks import known_options
from tilecode_rl.agents.engine import Engine
from tilecode_rl.agents.settings import Kind, Settings, in_force
from tilecode_rl.agents.turns import Turns
from tilecode_rl.tiling.coder import CODER_OPTIONS, TileCoder


class HasSettings:
    """The part of an agent that shows its options, in `settings` and as attributes."""

    kind: ClassVar[Kind]
    _engine: Engine
    _turns: Turns

    @property
    def coder(self) -> TileCoder:
        raise NotImplementedError

    @property
    def settings(self) -> dict[str, Any]:
        """What was resolved, in JSON's values. `coder.to_dict()` has the whole tiling."""
        learning = copy.deepcopy(in_force(self.kind, self._engine.settings))
        return Settings(learning | self._tiling_settings())

    def set_options(self, **options: Any) -> None:
        """Change `alpha` or `epsilon` from the next step on. `agent.alpha = 0.1` does the same.

        A `Schedule` counts from the agent's first step, not from this one.
        """
        rows = self.kind.options
        known_options(options, rows)
        if fixed := [name for name in options if not rows[name].changeable]:
            free = ", ".join(name for name, row in rows.items() if row.changeable)
            raise ValueError(f"{fixed[0]} is fixed when the agent is made. Only {free} can change.")
        with self._turns:
            self._engine.set_options({n: rows[n].check(n, v) for n, v in options.items()})

    if not TYPE_CHECKING:  # A checker would take any name for an attribute.

        def __getattr__(self, name: str) -> Any:
            if "_engine" in vars(self) and name in self._engine.settings.keys() - {"seed"}:
                return self.settings.get(name, self._engine.settings[name])
            return object.__getattribute__(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            """An assignment to an option works or raises: it is never ignored."""
            if name[0] == "_" or "_engine" not in vars(self) or not self._is_option(name):
                return object.__setattr__(self, name, value)
            row = self.kind.options.get(name)
            if row and row.changeable and value is not None:
                vars(self).pop(name, None)
                return self.set_options(**{name: value})
            if type(self).__name__ == self.kind.name:
                raise ValueError(f"{name} is fixed when the agent is made. Make another agent.")
            if value is not None and repr(value) != repr(self.settings.get(name)):
                # A subclass may keep an attribute of its own under that name.
                warnings.warn(f"Assigning {name} does not change how it learns.", stacklevel=2)
            return object.__setattr__(self, name, value)

    def _is_option(self, name: str) -> bool:
        return name in self._engine.settings or name in CODER_OPTIONS

    def _tiling_settings(self) -> dict[str, Any]:
        tiling = {k: v for k, v in self.coder.to_dict().items() if v and k != "offsets"}
        if len(tiling["groups"]) == 1:
            tiling["n_tilings"] = tiling["n_tilings"][0]
            if len(tiling["groups"][0]) == len(tiling["low"]):
                del tiling["groups"]
        if np.ndim(tiling["n_tiles"]) == 1 and len(set(tiling["n_tiles"])) == 1:
            tiling["n_tiles"] = tiling["n_tiles"][0]
        return tiling
