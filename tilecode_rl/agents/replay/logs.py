"""Learning from another controller's steps: imitate it first, then improve where the log allows."""

from typing import Any

import numpy as np

from tilecode_rl._numba.jit import in_python
from tilecode_rl._numba.rows import Rows
from tilecode_rl.agents.engine.learner import Learner
from tilecode_rl.agents.engine.tables import FARTHEST, Tables
from tilecode_rl.agents.replay.buffer import (
    IMITATED,
    LAST,
    LOGGED,
    MAX_ROWS,
    SPARE_ROWS,
    TERMINAL,
    Buffer,
    Replay,
    is_logged,
    new_buffer,
    with_room,
)
from tilecode_rl.agents.replay.columns import MEAN, Columns
from tilecode_rl.agents.replay.refit import FIT_ALPHA, ReplayRule, add_everywhere, relearn
from tilecode_rl.agents.replay.survey import survey
from tilecode_rl.agents.replay.update import MARGIN, current_gamma
from tilecode_rl.agents.replay.values import MAX_REWARD, compressed, in_units, note_reward
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.policies import Player
from tilecode_rl.envs.stepping import reset_env
from tilecode_rl.model.masks import choices_of

PASSES = 60  # Of replay over the log.
CHOICE_WEIGHT = 0.1  # A logged choice's gain at each replay, as a share of a typical TD error.
NARROWNESS_WEIGHT = 0.3
_USUAL_NOISE = 0.5  # A log that varies so much, in half ranges, is explored from as usual.
_IMITATION_PASSES = 6
_UPDATES = 2**17, 2**24  # A small log is replayed more often, and a large one less.
_MEASURED = 50_000  # Rows on which the imitation's error is measured.
_QUESTIONS = 20_000  # The points at which a policy is asked,
_STARTS = 20  # around the starts of this many episodes.


def log_rows(demos: Demonstrations, columns: Columns, n_masked: int) -> Buffer:
    """Demonstrations that fit the spaces, as rows of a buffer."""
    seen, following = demos.observations, demos.next_observations
    terminated, rewards = demos.terminated, demos.rewards
    usable = np.zeros(len(seen), bool)
    if rewards is not None:
        usable = terminated | np.isfinite(following).all(axis=1)
        if np.abs(rewards).max() >= MAX_REWARD:
            raise ValueError(f"Rewards must lie within ±{MAX_REWARD:g}. Correct or scale them.")
    # A step needs a further row for its outcome, unless that is the next step's observation.
    goes_on = np.append((following[:-1] == seen[1:]).all(axis=1), False) & ~terminated
    ends = usable & ~goes_on
    places = np.arange(len(seen)) + np.cumsum(ends) - ends
    rows = new_buffer(len(seen) + int(ends.sum()), seen.shape[1], columns.n_dimensions, n_masked, 0)
    rows.points[places], rows.kinds[places] = seen, np.where(usable, LOGGED, IMITATED)
    rows.actions[places] = columns.from_env(demos.actions, len(seen))
    rows.rewards[places] = 0.0 if rewards is None else np.where(usable, rewards, 0.0)
    rows.points[places[ends] + 1] = np.where(terminated[:, None], seen, following)[ends]
    rows.kinds[places[ends] + 1] = np.where(terminated[ends], TERMINAL, LAST)
    rows.points.clip(-FARTHEST, FARTHEST, out=rows.points)
    return rows


def appended(state: Replay, rows: Buffer, cap: int) -> Replay:
    """The state with these rows after its own, not yet tiled."""
    count = len(rows.kinds)
    if (total := count + np.count_nonzero(is_logged(state.filled.kinds))) > MAX_ROWS:
        raise ValueError(
            f"The logs need {total:,} rows, and the limit is {MAX_ROWS:,}. Pass a sample of "
            "their episodes."
        )
    state = with_room(state, count + SPARE_ROWS + 1, cap)
    state = state._replace(stats=state.stats.copy())
    stats = state.stats[0]
    for array, added in zip(list[Any](state.buffer)[:-1], rows[:-1], strict=True):
        array[stats["rows"] : stats["rows"] + count] = added
    rewards = np.sort(rows.rewards[rows.kinds == LOGGED])
    for reward in (*rewards[:2], *rewards[2:][-2:]):
        in_python(note_reward)(stats, reward)
    stats["rows"] += count
    stats["seen"] += len(rewards)
    stats["logged_at"], stats["is_exact"] = stats["seen"], False
    return state


def learn_logs(rule: ReplayRule, learner: Learner, tables: Tables) -> tuple[Learner, Tables]:
    """Start afresh: imitate every logged step, and then replay the whole buffer."""
    columns, buffer, stats = rule.columns, learner.state.filled, learner.state.stats[0]
    learner = learner._replace(counters=learner.counters.copy())
    logged = np.flatnonzero((buffer.kinds == LOGGED) | (buffer.kinds == IMITATED))
    targets = _imitation(columns, buffer.actions)
    passes = np.clip(_UPDATES[0] // len(logged), _IMITATION_PASSES, 10 * _IMITATION_PASSES)
    alphas = FIT_ALPHA / np.arange(1, passes + 1)
    learner, tables = rule.on_new_tiles(learner, tables, targets, logged, 0, alphas)
    some = logged[:: len(logged) // _MEASURED + 1]
    sums = tables.sums(learner.state.buffer.tiles[some])
    if columns.continuous:
        # Random play has a variance of 1/3, and gets no weight. The narrower, the firmer.
        variance = np.mean((sums - targets[some]) ** 2, axis=0).sum() / columns.n_dimensions
        narrowness = 1 / (3 * max(variance, 1e-6)) - 1
        stats["imitation_weight"] = max(NARROWNESS_WEIGHT * narrowness, 1e-3)
        stats["log_spread"] = variance**0.5 / _USUAL_NOISE
    else:
        greedy = np.column_stack([part.argmax(axis=1) for part in columns.parts(sums)])
        stats["imitation_weight"] = CHOICE_WEIGHT
        stats["log_spread"] = np.mean(greedy != buffer.actions[some]) ** (1 / 3)
    usual, stats["error_size"] = survey(learner, 0), 0.0
    if stats["unit"]:
        gamma = current_gamma(learner)
        level = compressed(in_units(usual.value(gamma), stats, gamma))
        add_everywhere(tables, np.eye(columns.width)[0] * level)
        relearn(learner, tables, int(np.clip(PASSES * len(targets), *_UPDATES)))
    return learner, tables


def _imitation(columns: Columns, actions: Rows) -> Rows:
    """Sums for which these actions are the greedy ones."""
    targets = np.zeros((len(actions), columns.width), np.float32)
    if columns.continuous:
        targets[:, columns.firsts[:-1] + MEAN] = actions
    else:
        targets[:, 1 : columns.firsts[-1]] = -MARGIN
        np.put_along_axis(targets, columns.firsts[:-1] + actions.astype(np.int64), 0.0, axis=1)
    return targets


def labelled(policy: Any, binding: EnvBinding, seed: int) -> Demonstrations:
    """The policy's actions at random points, which are densest near episodes' starts."""
    player, flat, rng = Player(policy), binding.flat, np.random.default_rng(seed)
    low, high = flat.bounds()
    starts = np.clip(np.zeros((1, flat.width)), low, high)
    if (env := binding.attached) is not None:
        seeds = rng.integers(2**31, size=_STARTS).tolist()
        starts = np.array([flat.flatten(reset_env(env, each)[0]) for each in seeds])
    # An open side ends a few times the starts' range away, or 10 away where they are all alike.
    reach = np.where(np.ptp(starts, axis=0) > 0, 3 * np.ptp(starts, axis=0), 10.0)
    low = np.where(np.isfinite(low), low, starts.min(axis=0) - reach)
    high = np.where(np.isfinite(high), high, starts.max(axis=0) + reach)
    near, shape = rng.choice(starts, _QUESTIONS), (_QUESTIONS, flat.width)
    points = near + rng.random((_QUESTIONS, 1)) * (rng.uniform(low, high, shape) - near)
    whole = flat.discrete
    points[:, whole] = np.floor(rng.uniform(low[whole], high[whole] + 1, (_QUESTIONS, len(whole))))
    needs_mask = getattr(policy, "uses_action_masks", False)  # No step is taken, so all is allowed.
    mask = np.ones(choices_of(binding.action_space)[1].sum()) if needs_mask else None
    actions = [np.ravel(player.act(flat.unflatten(point), mask)) for point in points]
    return Demonstrations(points, np.array(actions))
