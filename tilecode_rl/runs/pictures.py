"""The pictures of runs, saved models and sweeps."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tilecode_rl import plots
from tilecode_rl._checks import one_of
from tilecode_rl.envs.policies import Policy
from tilecode_rl.plots.maps import has_values, state_region
from tilecode_rl.plots.style import MAX_LINES, save_figure
from tilecode_rl.runs.loading import load, load_policy, load_with_env
from tilecode_rl.runs.sweeps.folder import is_sweep, option_columns, read_sweep
from tilecode_rl.runs.sweeps.summary import default_metric, summarise
from tilecode_rl.storage import check_replaceable

KINDS = ("curve", "sensitivity", "value", "surface", "policy", "tilings", "regions", "episode")
_FORMATS = (".png", ".svg", ".pdf")
_BEST_SETTINGS = 8  # As many as there are colours.

Drawings = dict[str, Callable[[], Figure]]


def draw(
    sources: Sequence[Path],
    out: Path | None,
    kinds: Sequence[str],
    *,
    view: Mapping[str, Any],
    play: Mapping[str, Any],
    overwrite: bool = False,
    option: str | None = None,
    metric: str | None = None,
    x: str | None = None,
) -> list[Path]:
    """Write the pictures of these kinds, or else every one that the sources have.

    `out` is a folder, or the file of a single picture. `view` holds `dims`, `at` and `names`.
    `play` holds `env`, `seed`, `options` and `max_steps`. An episode is played only if it is asked
    for, or if `env` is given.
    """
    for kind in kinds:
        one_of("--kind", kind, KINDS)
    if len(sources) > 1:
        drawings: Drawings = {"curve": lambda: _compare(sources, x)}
    elif is_sweep(sources[0]):
        drawings = _of_sweep(sources[0], option, metric, x)
    else:
        drawings = _of_model(load(sources[0]), view, x)
    if "episode" in kinds or (play["env"] and not kinds):
        drawings["episode"] = lambda: _episode(sources, view, **play)
    if not drawings:
        raise ValueError(f"{sources[0]} holds nothing to draw. Pass a policy, a run or a sweep.")
    if missing := [kind for kind in kinds if kind not in drawings]:
        subject = sources[0] if len(sources) == 1 else "A comparison of runs"
        raise ValueError(f"{subject} has no {missing[0]} picture. It has: {', '.join(drawings)}.")
    files = _files(sources, out, list(kinds or drawings), bool(kinds))
    for file in files.values():
        check_replaceable(file, overwrite=overwrite)
    figures = {file: drawings[kind]() for kind, file in files.items()}
    for file, figure in figures.items():
        save_figure(figure, file)
    return list(figures)


def _files(
    sources: Sequence[Path], out: Path | None, kinds: list[str], chosen: bool
) -> dict[str, Path]:
    if out and out.suffix.lower() in _FORMATS and not out.is_dir():
        if chosen and len(kinds) > 1:
            raise ValueError(f"{out} can hold one picture. Give --out a folder.")
        return {kinds[0]: out}
    if out and (out.is_file() or out.suffix.lower() in (".jpg", ".jpeg", ".gif", ".eps")):
        raise ValueError(f"--out {out} must be a folder, or end in {', '.join(_FORMATS)}.")
    if out or len(sources) > 1 or sources[0].is_dir():
        folder = out or (Path() if len(sources) > 1 else sources[0])
        # Here and now may be a run's folder, whose own curve must stay.
        prefix = "compared-" * (len(sources) > 1 and not out)
        return {kind: folder / f"{prefix}{kind}.png" for kind in kinds}
    return {kind: sources[0].with_name(f"{sources[0].stem}-{kind}.png") for kind in kinds}


def _of_model(model: Any, view: Mapping[str, Any], x: str | None) -> Drawings:
    drawings: Drawings = {}
    if hasattr(model, "classes_"):
        return {"regions": lambda: plots.decision_regions(model, **view)}
    if hasattr(model, "episode_returns"):
        title = f"{type(model).__name__} on {model.env_id or 'its environment'}"
        drawings["curve"] = lambda: plots.learning_curves(model, x=x, title=title)
    if has_values(model):
        drawings["value"] = lambda: plots.value_map(model, **view)
        if state_region(model, None).n_axes > 1 and (view["dims"] is None or len(view["dims"]) > 1):
            drawings["surface"] = lambda: plots.value_surface(model, **view)
    if isinstance(model, Policy):
        drawings["policy"] = lambda: plots.policy_map(model, **view)
    if hasattr(model, "coder"):
        names = state_region(model, view["names"]).names
        drawings["tilings"] = lambda: plots.tilings(
            model.coder, view["at"], dims=view["dims"], names=names
        )
    return drawings


def _episode(sources: Sequence[Path], view: Mapping[str, Any], env: Any, **start: Any) -> Figure:
    first = load_with_env(sources[0], env)
    policies = {str(sources[0]): first} | {str(path): load_policy(path) for path in sources[1:]}
    with contextlib.closing(first.env) as real:
        return plots.episode(policies, real, dims=view["dims"], names=view["names"], **start)


def _of_sweep(folder: Path, option: str | None, metric: str | None, x: str | None) -> Drawings:
    results = _finished(folder)
    varied = _varied(results)

    def sensitivity() -> Figure:
        along = option.replace("-", "_") if option else max(varied, key=varied.__getitem__)
        by = [name for name in varied if name != along]
        score = metric or default_metric(results)
        rows, title = results, None
        if by and len(ranking := summarise(results, score, by=by)) > MAX_LINES:
            rows = results.merge(ranking[by].head(_BEST_SETTINGS))
            title = f"The best {_BEST_SETTINGS} of {len(ranking):,} lines"
        return plots.sensitivity_curves(rows, along, by=by, metric=score, title=title)

    def curve() -> Figure:
        groups, total = _sweep_curves(results, metric)
        title = f"The best {len(groups)} of {total:,} settings" if len(groups) < total else None
        return plots.learning_curves(groups, x=x, title=title)

    return {"curve": curve, **({"sensitivity": sensitivity} if varied else {})}


def _finished(folder: Path) -> Any:
    results = read_sweep(folder, curves=True)
    if not (results["status"] == "ok").any():
        raise ValueError(f"The sweep in {folder} has no run that ended well, so nothing to draw.")
    return results


def _varied(results: Any) -> dict[str, int]:
    """The options with several values, and how many."""
    counts = {name: results[name].nunique(dropna=False) for name in option_columns(results)}
    return {name: count for name, count in counts.items() if count > 1}


def _sweep_curves(results: Any, metric: str | None) -> tuple[dict[str, Any], int]:
    """The best settings' runs by label, and the number of settings."""
    varied, ranking = list(_varied(results)), summarise(results, metric)
    fine, groups = results[results["status"] == "ok"], {}
    for place in range(min(len(ranking), _BEST_SETTINGS)):
        setting = ranking.iloc[[place]]
        words = [f"{name}={setting[name].item()}" for name in varied]
        if failed := setting["failed"].item():
            words.append(f"without {failed} failed")
        if len(rows := fine.merge(setting[varied]) if varied else fine):
            groups[", ".join(words)] = rows
    return groups, len(ranking)


def _compare(sources: Sequence[Path], x: str | None) -> Figure:
    """Runs that differ only in their seed share a line."""
    groups: dict[str, Any] = {}
    seeds: dict[tuple[tuple[str, str], ...], list[Any]] = defaultdict(list)
    for source in dict.fromkeys(sources):
        if is_sweep(source):
            lines = _sweep_curves(_finished(source), None)[0]
            groups |= {f"{source} {label}".strip(): runs for label, runs in lines.items()}
            continue
        agent = load(source)
        if not hasattr(agent, "episode_returns"):
            raise ValueError(f"{source} holds a {type(agent).__name__}, which has no curve.")
        named = {"env": agent.env_id, "agent": type(agent).__name__, **agent.settings}
        named["tiling"] = agent.coder.to_dict() if hasattr(agent, "coder") else None
        key = tuple((name, str(value)) for name, value in named.items() if name != "seed")
        run = {"return": agent.episode_returns, "length": agent.episode_lengths, "name": source}
        seeds[key].append(run)
    for runs in seeds.values():
        more = f" and {len(runs) - 1} more seed(s)" * (len(runs) > 1)
        groups[f"{runs[0]['name']}{more}"] = runs
    return plots.learning_curves(groups, x=x)
