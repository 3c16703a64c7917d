"""`Assessment`: what fresh episodes showed, and the verdict in words."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats, Ints
from tilecode_rl.envs.episodes import TERMINATED
from tilecode_rl.envs.signals import Limits
from tilecode_rl.runs.assessing.description import EnvDescription
from tilecode_rl.runs.assessing.performance import Performance
from tilecode_rl.runs.assessing.statistics import FEWEST_EPISODES, interval, is_better, share_bounds
from tilecode_rl.runs.assessing.uncertainty import ModelUncertainty
from tilecode_rl.storage import PathLike, atomic_write, check_replaceable

BASELINE, CONSTANT, RANDOM = "the baseline", "the best constant action", "random play"
_MANY_EPISODES = 30  # With so many, a difference that does not show is a small one.
_PLAY_MORE = "Allow more, as with assess's n_episodes (--episodes)."


class Variation(NamedTuple):
    """The same episodes, with one attribute of the environment at `value` in place of `usual`."""

    attribute: str
    value: Any
    usual: Any
    result: "Assessment"

    def __str__(self) -> str:
        return f"{self.attribute} = {self.value}"


def longest_episode(time_limit: int | None, *lengths: Ints) -> int:
    """How long one can last. If all that were seen lasted alike, a clock ended them."""
    seen = np.concatenate(lengths)
    return int(seen.max() if not time_limit or seen.min() == seen.max() > 2 else time_limit)


@dataclass(repr=False)
class Assessment:
    """A policy's episodes, beside others' from the same starts. Print it for the verdict.

    Attributes:
        others: The returns of whatever else was played, by what it was.
        longest: See `longest_episode`.
        simulated_violations: Of further, simulated episodes: how many passed a limit, of how many.
        variations: One for each value in `vary`.
        notes: Further findings, which are no cause for a warning.
        modelled: Set if the environment was an identified plant.
    """

    policy: Any
    record: Performance
    baseline: Performance | None
    plant: EnvDescription
    limits: Limits
    risk: float
    longest: int
    others: dict[str, Floats] = field(default_factory=dict)
    simulated_violations: tuple[int, int] | None = None
    variations: list[Variation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    modelled: ModelUncertainty | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.plant.names

    @property
    def returns(self) -> Floats:
        return self.record.returns

    @property
    def baseline_returns(self) -> Floats | None:
        return self.baseline.returns if self.baseline else None

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the mean return."""
        return interval(self.returns)

    @property
    def beats_baseline(self) -> bool | None:
        """None if the episodes cannot tell, or there is no baseline."""
        if self.modelled and self.baseline:
            return self.modelled.is_better(self.returns - self.baseline.returns)
        return is_better(self.returns, self.baseline.returns) if self.baseline else None

    @property
    def caveat(self) -> str | None:
        """What to bear in mind, if the episodes were a model's."""
        gains = self.returns - self.baseline.returns if self.baseline else None
        return self.modelled.caveat(gains) if self.modelled else None

    @property
    def violations(self) -> Any:
        """(episode, limit): whether it was passed."""
        return self.record.violations(self.limits)

    @property
    def violation_share(self) -> float:
        """The share of episodes that passed any limit."""
        return float(self.violations.any(axis=1).mean())

    @property
    def violation_bounds(self) -> tuple[float, float]:
        """The true share is above the first, and below the second, each with 95% confidence."""
        return share_bounds(int(self.violations.any(axis=1).sum()), len(self.returns))

    @property
    def keeps_limits(self) -> bool:
        """The many simulated episodes decide, unless the few real ones clearly deny them."""
        if not self.simulated_violations:
            return self.violation_share <= self.risk
        passed, count = self.simulated_violations
        return passed <= self.risk * count and self.violation_bounds[0] <= self.risk

    @property
    def compared(self) -> dict[str, Floats]:
        """The returns of all that it was compared with."""
        return ({BASELINE: self.baseline.returns} if self.baseline else {}) | self.others

    @property
    def verdict(self) -> str:
        """One sentence."""
        own = f"returns {significant(self.returns.mean())}"
        if not self.baseline:
            beaten = [name for name, x in self.others.items() if is_better(self.returns, x)]
            sentence = f"The policy {own}" + f", and beats {' and '.join(beaten)}" * bool(beaten)
        else:
            outcome = {True: "beats", False: "is worse than", None: "is not clearly different from"}
            sentence = (
                f"The policy {outcome[self.beats_baseline]} the baseline: it {own} against "
                f"{significant(self.baseline.returns.mean())}"
            )
        if not self.keeps_limits:
            joint = "and" if self.beats_baseline is False else "but"
            sentence += f", {joint} it does not keep the limits"
        return sentence.replace("The", "In a model of the plant, the", bool(self.modelled)) + "."

    @property
    def warnings(self) -> list[str]:
        """What stands against switching it on."""
        found = [self._doubt(name, returns) for name, returns in self.compared.items()]
        if len(self.returns) < FEWEST_EPISODES:
            found = [
                f"Only {len(self.returns)} episode(s) were played: too few to tell how good the "
                f"policy is. {_PLAY_MORE}"
            ]
        if broken := np.count_nonzero(~np.isfinite(self.returns)):
            found = [f"{broken} episode(s) returned NaN or infinity. Mend the reward or the plant."]
        if not self.keeps_limits:
            found.append(
                f"The policy breaks a limit in {self._shares()}, and the risk allowed is "
                f"{100 * self.risk:g}%."
            )
        found += self.modelled.doubts if self.modelled else []
        if self._fails_early():
            found.append(
                f"Its episodes end early, after about {np.median(self.record.lengths):.0f} steps, "
                "while every step still costs. If that ending is a failure, then failing early "
                "pays: charge for it in the reward, more than the remaining steps could cost."
            )
        for each in self.variations:
            if each.result.beats_baseline is False and self.beats_baseline is not False:
                found.append(f"With {each}, the policy is worse than the baseline.")
            if self.keeps_limits and not each.result.keeps_limits:
                found.append(f"With {each}, it breaks a limit in {each.result._shares()}.")
        return [each for each in found if each]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the evidence as one HTML page, which needs no other file and no network."""
        from tilecode_rl.runs.assessing.page import render

        check_page_path(path, overwrite=overwrite)
        page = render(self)
        with atomic_write(path) as file:
            file.write(page.encode(errors="replace"))

    def to_dict(self) -> dict[str, Any]:
        """The figures, for JSON."""
        means = {name: returns.mean() for name, returns in self.compared.items()}
        return {
            "mean_return": self.returns.mean(),
            "std_return": self.returns.std(),
            "n_episodes": len(self.returns),
            "interval": self.interval,
            "baseline_return": means.get(BASELINE),
            "constant_return": means.get(CONSTANT),
            "random_return": means.get(RANDOM),
            "beats_baseline": self.beats_baseline,
            "violation_share": self.violation_share,
            "violation_bound": self.violation_bounds[1] if self.limits else None,
            "variations": [
                {"attribute": each.attribute, "value": each.value} | each.result.to_dict()
                for each in self.variations
            ],
            "verdict": self.verdict,
            "caveat": self.caveat,
            "warnings": self.warnings,
            "notes": self.notes,
        }

    def summary(self) -> str:
        """All that `print` shows but the warnings."""
        lines = [self.verdict] * bool(self.baseline) + [f"Mean return {_mean(self.returns)}."]
        lines += [f"  {name.capitalize()}: {_mean(each)}." for name, each in self.compared.items()]
        if self.limits:
            limits = ", ".join(self.limits.describe(self.names))
            which = "The real ones put" if self.simulated_violations else "That puts"
            lines.append(
                f"A limit ({limits}) is broken in {self._shares()}. {which} the risk at "
                f"{self.violation_bounds[1]:.1%} at most, with 95% confidence."
            )
        lines += [f"With {each}: {each.result.verdict}" for each in self.variations]
        return "\n".join(lines + self.notes + [self.caveat or ""]).rstrip()

    def __str__(self) -> str:
        return "\n".join([self.summary(), *(f"Warning: {each}" for each in self.warnings)])

    def __repr__(self) -> str:
        return f"<Assessment: {self.verdict}>"

    def _shares(self) -> str:
        passed, count = self.simulated_violations or (0, 0)
        simulated = f" and {passed / count:.1%} of {count:,} simulated ones" if count else ""
        return f"{self.violation_share:.1%} of {len(self.returns):,} episodes{simulated}"

    def _doubt(self, name: str, theirs: Floats) -> str | None:
        count, outcome = min(len(theirs), len(self.returns)), is_better(self.returns, theirs)
        outcome = self.beats_baseline if name == BASELINE else outcome
        if outcome:
            return None
        means = " against ".join(significant(x[:count].mean()) for x in (self.returns, theirs))
        if outcome is False:
            return f"The policy does not beat {name}, and is worse: it returns {means}."
        if self.modelled and name == BASELINE:
            return f"The log cannot show that the policy beats {name}: in the model, {means}."
        if count >= _MANY_EPISODES or np.array_equal(self.returns[:count], theirs[:count]):
            return f"The policy does not beat {name} clearly: it returns {means}."
        if name != BASELINE and self.returns[:count].min() > theirs[:count].max():
            return None
        return (
            f"{count} episode(s) are too few to tell whether the policy beats {name}: it returns "
            f"{means}. {_PLAY_MORE}"
        )

    def _fails_early(self) -> bool:
        """A goal also ends costly episodes, but its last step is cheap, or like all the others."""
        record, (usual, last) = self.record, self.record.rewards.T
        is_early = (record.endings == TERMINATED) & (2 * record.lengths <= self.longest)
        is_costly = (last <= usual / 2) & ((last != usual) | (record.lengths <= 2))
        return bool(np.mean(is_early & is_costly & (usual < 0)) >= 0.5)


def check_page_path(path: PathLike, *, overwrite: bool = False) -> None:
    """Refuse a name that is more likely to be a log's or a model's."""
    if not overwrite and Path(path).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"The page is HTML, but {path} is not named so. End its name in .html.")
    check_replaceable(path, overwrite=overwrite)


def _mean(returns: Floats) -> str:
    count, (low, high) = len(returns), map(significant, interval(returns))
    spread = f" (95% interval {low} to {high})" * (count > 1)
    return f"{significant(returns.mean())}{spread} over {count:,} episode{'s' * (count != 1)}"
