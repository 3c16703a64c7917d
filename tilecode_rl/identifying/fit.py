"""`Fit`: how well a plant was learned, and what each action was found to do."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tilecode_rl._numba.jit import Floats

POOR_ERROR, WIDE_SPREAD = 0.95, 0.35
_STILL = 0.15  # A response has settled if its last half adds less than this share.


class Forecast(NamedTuple):
    """A signal's root-mean-square error on held-out stretches, and that of expecting no change."""

    error: float
    unchanged: float
    has_tiles: bool

    @property
    def share(self) -> float:
        return self.error / self.unchanged if self.unchanged else 0.0


class Effect(NamedTuple):
    """What 1 more of an action does to a signal, with standard deviations over the models.

    Attributes:
        gain: The change in the end; or if the signal never `settles`, the change in each step.
        delay: The steps before it begins to answer.
        lag: The further steps that it takes to go 63% of the way.
    """

    action: str
    signal: str
    gain: float
    gain_spread: float
    delay: float
    delay_spread: float
    lag: float
    settles: bool

    @classmethod
    def of(cls, action: str, signal: str, responses: Floats, window: int) -> Self:
        """From each model's step response. Every dead time is over within `window` steps."""
        rates = np.diff(responses[:, :window], prepend=0.0)
        sizes = np.abs(rates)
        delays = (sizes >= 0.2 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        ends, halves = responses[:, -1], responses[:, responses.shape[1] // 2]
        agrees = np.abs(ends - np.median(ends)) < np.abs(np.median(ends))
        is_still = (np.abs(ends - halves) <= _STILL * np.abs(ends)) & (np.abs(ends) < 1e50)
        settles = bool(is_still[0] and np.mean(is_still & agrees) >= 0.6)
        gains = (
            ends if settles else rates[np.arange(len(rates)), np.minimum(delays + 5, window - 1)]
        )
        lag = (np.abs(responses[0]) >= 0.63 * abs(ends[0])).argmax() + 1 - delays[0]
        spread = np.ptp(np.quantile(gains, [0.16, 0.84])) / 2
        numbers = gains[0], spread, delays[0], delays.std(), lag * settles
        return cls._make((action, signal, *map(float, numbers), settles))

    def __str__(self) -> str:
        gain = f"{self.gain:.3g} ± {self.gain_spread:.2g}" + " a step" * (not self.settles)
        lag = f"time constant {self.lag:.0f} steps" if self.settles else "it does not settle"
        delay = f"delay {self.delay:.0f} ± {self.delay_spread:.1f} steps"
        return f"{self.action} → {self.signal}: gain {gain}, {delay}, {lag}"


@dataclass(frozen=True)
class Fit:
    """Print it for a summary.

    Attributes:
        rows: How many steps were fitted.
        step_time: The time between two rows, in seconds or the log's own unit, or None.
        horizon: How many steps ahead the `forecasts` look.
        reward_error: The share of the rewards' spread that their model misses, if they have one.
    """

    rows: int
    step_time: float | None
    horizon: int
    forecasts: dict[str, Forecast]
    effects: list[Effect]
    reward_error: float | None

    @property
    def warnings(self) -> list[str]:
        """Why a controller that is good in the model may not be so on the plant."""
        found = [
            f"The fit is poor: on held-out stretches, {name} is forecast with {each.share:.0%} of "
            "the error of expecting no change. Log the loads that move it, or larger moves."
            for name, each in self.forecasts.items()
            if each.share > POOR_ERROR and any(x.signal == name for x in self.effects)
        ]
        for action in dict.fromkeys(each.action for each in self.effects):
            own = [each for each in self.effects if each.action == action]
            if all(each.gain_spread > WIDE_SPREAD * abs(each.gain) for each in own):
                found.append(
                    f"The fit is poor: {action}'s gain is uncertain. Log more of its moves."
                )
        if (self.reward_error or 0.0) > 0.7:
            found.append(
                f"The fit is poor: the model of the rewards misses {self.reward_error:.0%} of "
                "their spread. Pass reward= as a function, or track=."
            )
        return found

    def to_dict(self) -> dict[str, Any]:
        """For JSON."""
        forecasts = {name: each._asdict() for name, each in self.forecasts.items()}
        return asdict(self) | {
            "forecasts": forecasts,
            "effects": [x._asdict() for x in self.effects],
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        forecasts = {name: Forecast(**each) for name, each in data["forecasts"].items()}
        effects = [Effect(**each) for each in data["effects"]]
        fit = replace(cls(**data), forecasts=forecasts, effects=effects)
        str(fit)  # Printing reads every field, so it fails here on one of the wrong type.
        return fit

    def summary(self) -> str:
        """All that `print` shows but the warnings."""
        apart = f", {self.step_time:.4g} s apart" if self.step_time else ""
        lines = [f"Fitted to {self.rows:,} steps{apart}.", *(f"  {x}" for x in self.effects)]
        lines.append(
            f"Errors of forecasts up to {self.horizon} steps ahead, on held-out stretches:"
        )
        lines += [
            f"  {name} ({'linear, with tiles' if each.has_tiles else 'linear'}): "
            f"{each.error:.3g}, against {each.unchanged:.3g} for no change"
            for name, each in self.forecasts.items()
        ]
        if self.reward_error is not None:
            lines.append(
                f"The model of the rewards misses {self.reward_error:.0%} of their spread."
            )
        return "\n".join(lines)

    def __str__(self) -> str:
        return "\n".join([self.summary(), *(f"Warning: {each}" for each in self.warnings)])
