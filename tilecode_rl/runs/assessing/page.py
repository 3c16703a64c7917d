"""An assessment's page. This works out the figures, and report.html has the words."""

from importlib import metadata
from typing import Any, NamedTuple

import jinja2
import numpy as np

from tilecode_rl import plots
from tilecode_rl._checks import significant
from tilecode_rl._numba.jit import Floats
from tilecode_rl.envs.episodes import Steps
from tilecode_rl.envs.policies import Player, Policy
from tilecode_rl.model.coverage import familiar_range
from tilecode_rl.model.explain import gain_step, span
from tilecode_rl.plots import panels, style
from tilecode_rl.plots.maps import has_values, model_of, state_region
from tilecode_rl.runs.assessing import gains, loops
from tilecode_rl.runs.assessing.description import Tracked
from tilecode_rl.runs.assessing.performance import Performance
from tilecode_rl.runs.assessing.statistics import interval, share_bounds
from tilecode_rl.runs.folder import REPORT_MARK

_MOST_SIGNALS, _MOST_ACTIONS, _MOST_CURVES = 8, 4, 12  # Panels. More would not be read.
_MOST_TICKS, _MOST_ROWS = 6, 24


class Panel(NamedTuple):
    title: str
    image: str


class Curve(NamedTuple):
    """One action's response to one signal."""

    action: str
    signal: str
    is_choice: bool
    gains: Floats  # Their 10th, 50th and 90th percentiles over the states.
    opposed: float  # The share of states in which the gain has the rarer sign.
    changes: list[tuple[float, bool]]  # Where the sign or the choice changes, and if that is known.
    image: str


def render(result: Any) -> str:
    """The page of an `Assessment`."""
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("tilecode_rl.runs.assessing", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"score": significant, "number": _number, "share": _share}
    pages.globals |= {"interval": interval, "share_bounds": share_bounds, "span": span}
    pages.globals["histogram"] = panels.histogram
    with np.errstate(all="ignore"):  # A plant that diverges is a result too.
        return pages.get_template("report.html").render(
            result=result,
            page=Evidence(result),
            looks=panels.LOOKS,
            mark=REPORT_MARK,
            version=metadata.version("tilecode-rl"),
        )


class Evidence:
    """What the template asks for, beyond the assessment's own figures."""

    def __init__(self, result: Any) -> None:
        self.result, self.plant, self.model = result, result.plant, model_of(result.policy)
        both = {"policy": result.record, "baseline": result.baseline}
        self.records: dict[str, Performance] = {who: x for who, x in both.items() if x}
        # The worst is kept wherever it falls, so only those before the first gap are a fair sample.
        self.sample = {
            who: [steps for place, (n, steps) in enumerate(record.steps.items()) if n == place]
            for who, record in self.records.items()
        }
        self.tracked: list[Tracked] = self.plant.tracked
        if self.tracked is None:
            self.tracked = loops.find_tracked(self.sample["policy"])
        answered = [x.observations for x in self.sample["policy"]]
        self._extremes = np.array([[np.fmin.reduce(x), np.fmax.reduce(x)] for x in answered])
        self.met = _hull(*self._extremes)
        self.known = self.met  # Where training went, if the policy has a record of that.
        if self.model:
            trained = familiar_range(self.model).clip(*self.plant.observations.declared_bounds())
            self.known = np.where(np.isfinite(trained), trained, self.met)
        self.efforts = {who: loops.effort(x, self.plant.actions) for who, x in self.sample.items()}
        self.has_masks = Player(result.policy).takes_masks
        self.state, self.responses, self.why_no_gains = self._probe()

    def starts_differ(self) -> bool:
        firsts = ([each.observations[0] for each in x] for x in self.sample.values())
        return not all(np.array_equal(x[0], x[-1]) for x in zip(*firsts, strict=False))

    def endings(self, record: Performance) -> list[float]:
        return list(np.bincount(record.endings, minlength=3) / len(record.endings))

    def episodes(self) -> dict[int, str]:
        """The titles of those to draw, by their number."""
        record, limits = self.result.record, self.result.limits
        kept = np.array(list(record.steps))
        returns = np.nan_to_num(record.returns, nan=-np.inf)
        typical = kept[np.abs(returns[kept] - np.median(returns)).argmin()]
        chosen = {int(typical): "A typical episode"}
        worst = int(kept[returns[kept].argmin()])
        chosen[worst] = (
            "A typical episode, and the worst" if worst in chosen else "The worst episode"
        )
        if self.result.violations[kept].any():
            excess = limits.excess(record.least[kept], record.greatest[kept])
            shares = excess / np.maximum(np.ptp(self.met, axis=0)[limits.positions], 1e-300)
            chosen.setdefault(int(kept[shares.max(axis=1).argmax()]), "Furthest past a limit")
        return chosen

    def signals(self) -> list[int]:
        """Those to draw: limited, tracked, or moving the action. A set point joins its follower."""
        followers = [each.position for each in self.tracked]
        sources = {each.source for each in self.tracked}
        others = [*(each.position for each in self.responses), *range(len(self.plant.names))]
        wanted = [*self.result.limits.positions, *followers]
        wanted += [j for j in others if j not in sources]
        return sorted(list(dict.fromkeys(wanted))[:_MOST_SIGNALS])

    def traces(self, number: int) -> list[Panel]:
        played = {who: x.steps[number] for who, x in self.records.items() if number in x.steps}
        seen = {who: _observations(steps) for who, steps in played.items()}
        limits, found = self.result.limits, []
        for j in self.signals():
            title, lines = self.plant.names[j], {who: x[:, j] for who, x in seen.items()}
            for each in (each for each in self.tracked if each.position == j):
                title += f", following {self.set_point(each)}"
                lines["target"] = each.target(seen["policy"])
            ends = np.array([limits.low, limits.high])[:, limits.positions == j]
            image = panels.trace(lines, ends[np.isfinite(ends)], False, None)
            found.append(Panel(title, image))
        for k, name in enumerate(self.plant.action_names[:_MOST_ACTIONS]):
            lines = {who: steps.actions[:, k] for who, steps in played.items()}
            found.append(Panel(name, panels.trace(lines, (), True, self._ticks(k))))
        lines = {who: steps.rewards for who, steps in played.items()}
        return [*found, Panel("reward", panels.trace(lines, (), True, None))]

    def set_point(self, tracked: Tracked) -> str:
        return (
            _number(tracked.value) if tracked.source is None else self.plant.names[tracked.source]
        )

    def following(self, tracked: Tracked) -> dict[str, loops.Following]:
        return {who: loops.following(x, tracked) for who, x in self.sample.items()}

    def curves(self) -> list[Curve]:
        """Of many, those with the largest swing for their action."""
        if not self.responses:
            return []
        swings = np.array([np.ptp(each.actions, axis=0) for each in self.responses])
        shares = swings / np.maximum(swings.max(axis=0), 1e-300)
        largest = np.sort(np.argsort(-shares.T, axis=None, kind="stable")[:_MOST_CURVES])
        return [
            self._curve(k, self.responses[n]) for k, n in (divmod(x, len(swings)) for x in largest)
        ]

    def outside(self) -> Floats:
        """For each observation, the share of episodes that left the range of training."""
        least, greatest = self._extremes.swapaxes(0, 1)
        return np.mean((least < self.known[0]) | (greatest > self.known[1]), axis=0)

    def covered(self) -> list[int]:
        """The observations to list: of many, those that most often left the range of training."""
        return sorted(np.argsort(-self.outside(), kind="stable")[:_MOST_ROWS])

    def maps(self) -> list[Panel]:
        """Over the two signals that move the action most, with the others at the typical state."""
        policy = self.result.policy
        if not (self.model and self.responses and isinstance(policy, Policy)):
            return []
        if self.model.state_size:  # Its map would show only an episode's first step.
            return []
        # No SVG file may hold a control character.
        names = ["".join(filter(str.isprintable, name))[:40] for name in self.plant.names]
        region = state_region(policy, names)
        cosines = {sine: cosine for cosine, sine in region.angles}
        ranked = sorted(self.responses, key=lambda each: -each.strength)
        dims = sorted(list(dict.fromkeys(cosines.get(x.position, x.position) for x in ranked))[:2])
        view: Any = {"dims": dims, "at": self.state, "names": names, "resolution": 80}
        drawings = {"The policy": plots.policy_map}
        drawings |= {"Its value": plots.value_map} if has_values(policy) else {}
        return [
            Panel(title, panels.as_address(draw(policy, ax=style.frame(None, (5.6, 4.2)), **view)))
            for title, draw in drawings.items()
        ]

    def _probe(self) -> tuple[Floats | None, list[gains.Response], str | None]:
        ranges, episodes = _hull(self.met, self.known), self.sample["policy"]
        try:
            prober = gains.GainProber(self.result.policy, self.plant)
            if not all(map(prober.repeats, episodes[:3])):
                return None, [], None
            found = gains.responses(prober, episodes, self.plant, ranges, gain_step(self.model))
        except Exception as error:  # The user's own code may refuse states that it never meets.
            return None, [], f"{error!r:.200}"
        return *found, None

    def _curve(self, k: int, response: gains.Response) -> Curve:
        j, values, actions = response.position, response.values, response.actions[:, k]
        is_choice, slopes = bool(self.plant.actions.is_whole[k]), response.gains[:, k]
        turns = [] if is_choice else gains.turns(actions)
        places = values[1:][np.diff(actions) != 0] if is_choice else values[turns]
        low, high = self.known[:, j]
        assert self.state is not None
        return Curve(
            self.plant.action_names[k],
            self.plant.names[j],
            is_choice,
            np.percentile(slopes, [10, 50, 90], method="nearest"),
            min((slopes > 0).mean(), (slopes < 0).mean()),
            [(place, low <= place <= high) for place in places],
            panels.response(
                values, actions, self.known[:, j], self.state[j], turns, self._ticks(k)
            ),
        )

    def _ticks(self, k: int) -> list[tuple[float, str]] | None:
        low, high = (ends[k] for ends in self.plant.actions.declared_bounds())
        if not self.plant.actions.is_whole[k] or high - low >= _MOST_TICKS:
            return None
        values = np.arange(low, high + 1)
        return list(zip(values, self.plant.choices or map(_number, values), strict=True))


def _hull(*ranges: Floats) -> Floats:
    """The least range (2, width) around these."""
    return np.array([np.min(ranges, axis=(0, 1)), np.max(ranges, axis=(0, 1))])


def _observations(steps: Steps) -> Floats:
    """With the last, which may be the one that passed a limit."""
    return np.vstack([steps.observations, steps.next_observations[-1]])


def _number(value: float, digits: int = 3) -> str:
    if np.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits <= abs(value) + 0.5 < 1e9 else f"{value + 0.0:.{digits}g}"


def _share(value: float) -> str:
    """A share that is not 0 or 1 never reads as either."""
    if 0 < value < 0.001 or 0.999 < value < 1:
        return "<0.1%" if value < 0.5 else ">99.9%"
    return "–" if np.isnan(value) else f"{value:.1%}".replace(".0%", "%")
