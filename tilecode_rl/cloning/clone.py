"""Clone a policy from demonstrations."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl._checks import whole_number
from tilecode_rl._numba.jit import Floats
from tilecode_rl.cloning import search
from tilecode_rl.cloning.fitting import Pairs, check_action_space, read_targets
from tilecode_rl.cloning.inputs import Resolutions, fit_inputs, tile_width
from tilecode_rl.cloning.policy import ClonedPolicy, CloneReport, ScoredTiling
from tilecode_rl.data.loading import load_demonstrations
from tilecode_rl.data.pairing import Demonstrations
from tilecode_rl.data.spaces import fit_to_spaces, infer_spaces
from tilecode_rl.envs.binding import EnvBinding
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.envs.play import evaluate
from tilecode_rl.storage import PathLike, new_run_folder
from tilecode_rl.tiling.fit import value_range

_LEAST_STEP_LIMIT = 1000


def clone_behaviour(
    demos: Any,
    env: str | gym.Env[Any, Any] | None = None,
    *,
    seed: int = 0,
    trial_episodes: int | None = None,
    n_eval_episodes: int = 100,
    tensorboard_log: PathLike | None = None,
    callback: Callable[[float, str], None] | None = None,
) -> ClonedPolicy:
    """Fit KATA, or for continuous actions a CMAC regressor, and choose its tiling by return.

    Agreement on held-out episodes shortlists up to ten tilings, rollouts in `env` choose among
    them, and the winner is scored on fresh episodes. `policy.report` holds all three.

    Args:
        demos: What `load_demonstrations` returned, or any source that it reads.
        env: An environment, or its id. With none, the spaces come from the demonstrations,
            agreement chooses, and nothing is scored.
        seed: Fixes the result. The fresh episodes are those of `evaluate` with this seed.
        trial_episodes: Episodes for each candidate in the first round; the rounds play up to 38
            times as many in all. By default about 5,000 steps' worth. With 0, agreement chooses.
        n_eval_episodes: How many fresh episodes to play. May be 0.
        tensorboard_log: A folder in which to make one for this clone's results.
        callback: Told of progress: the share done, and a short note.
    """
    seed = whole_number("seed", seed, 0)
    n_eval_episodes = whole_number("n_eval_episodes", n_eval_episodes, 0, 10**8)
    if trial_episodes is not None:
        trial_episodes = whole_number("trial_episodes", trial_episodes, 0, 10**6)
    if env is None and trial_episodes:
        raise ValueError("Trial episodes need an environment. Pass env (--env), or leave them out.")
    binding = None if env is None else EnvBinding.of(env)
    demos = demos if isinstance(demos, Demonstrations) else load_demonstrations(demos)
    if len(demos) < 2:
        raise ValueError("A clone needs at least two pairs: one to fit, and one to hold out.")
    labels = None
    if binding is None:
        binding, trial_episodes, n_eval_episodes = EnvBinding(*infer_spaces(demos)), 0, 0
        labels = demos.observation_names
        labels = labels if len(labels) == binding.flat.width else ("",) * binding.flat.width
    check_action_space(binding.action_space)
    demos = fit_to_spaces(demos, binding.observation_space, binding.action_space, outcomes=False)
    cloning = _Cloning(demos, binding, seed, callback or (lambda share, note: None))
    folder = None if tensorboard_log is None else new_run_folder(Path(tensorboard_log), "Clone")
    policy = cloning.run(trial_episodes, n_eval_episodes, labels)
    if folder is not None:
        _log(policy, demos, folder)
    return policy


class _Cloning:
    """One run of `clone_behaviour`."""

    def __init__(
        self,
        demos: Demonstrations,
        binding: EnvBinding,
        seed: int,
        tell: Callable[[float, str], None],
    ) -> None:
        self.demos, self.binding, self.seed, self.tell = demos, binding, seed, tell
        self.targets = read_targets(demos.actions, binding.action_space)
        self.rng = np.random.default_rng(seed)
        self.time_limit = None if binding.attached is None else time_limit(binding.attached)
        # With no time limit, a poor candidate might circle for ever.
        self.max_steps = None if self.time_limit else max(_LEAST_STEP_LIMIT, 2 * _longest(demos))

    def run(self, trial_episodes: int | None, n_eval_episodes: int, labels: Any) -> ClonedPolicy:
        everything = np.arange(len(self.demos))
        rows = search.sample(everything, self.rng)
        agreement = self.screen(self.demos.observations[rows])
        candidates = search.shortlist(agreement)
        if trial_episodes is None:
            trial_episodes = search.default_trial_episodes(self.demos, self.time_limit)
        fitter, winner = self.fitter(rows), candidates[0]
        trials: dict[search.Key, Floats] = {}
        if trial_episodes:
            winner, trials = search.race(
                candidates, functools.partial(self.play, fitter), trial_episodes
            )

        def describe(key: search.Key) -> ScoredTiling:
            played = (float(trials[key].mean()), len(trials[key])) if key in trials else (None, 0)
            return ScoredTiling(key[0].inputs.kind, tile_width(key[1]), agreement[key], *played)

        self.tell(0.85, "fitting the winner" + ", and scoring it" * bool(n_eval_episodes))
        if len(rows) < len(everything):
            fitter = self.fitter(everything)
        seen = value_range(self.demos.observations).astype(np.float64)
        levels, choices = fitter.levels(*winner), self.targets.choices
        policy = ClonedPolicy(self.binding, levels, choices, self.seed, labels, seen)
        returns = self.score(policy, n_eval_episodes, self.seed) if n_eval_episodes else np.empty(0)
        policy.report = CloneReport(describe(winner), list(map(describe, agreement)), returns)
        self.tell(1.0, "done")
        return policy

    def screen(self, points: Floats) -> dict[search.Key, float]:
        train, held_out = search.hold_out(self.demos, self.rng)
        pairs = Pairs(self.demos.observations, self.targets, train)
        agreement: dict[search.Key, float] = {}
        for index, inputs in enumerate(fit_inputs(points)):
            self.tell(0.1 * index, f"measuring agreement with {inputs.kind} inputs")
            resolutions = Resolutions(inputs, points)
            agreement.update(search.screen(resolutions, pairs, held_out, self.binding, self.seed))
        return agreement

    def play(self, fitter: search.Fitter, key: search.Key, stage: int, n_episodes: int) -> Floats:
        self.tell(0.2 + 0.2 * stage, f"rollouts, round {stage + 1} of {len(search.ROUNDS)}")
        # Every candidate meets the same starts, and none of those that the report uses.
        seed = int(np.random.SeedSequence([self.seed, stage]).generate_state(1)[0])
        policy = ClonedPolicy(self.binding, fitter.levels(*key), self.targets.choices, self.seed)
        return self.score(policy, n_episodes, seed)

    def score(self, policy: ClonedPolicy, n_episodes: int, seed: int) -> Floats:
        return evaluate(
            policy, self.binding.env, n_episodes=n_episodes, seed=seed, max_steps=self.max_steps
        )

    def fitter(self, rows: Any) -> search.Fitter:
        return search.Fitter(Pairs(self.demos.observations, self.targets, rows), self.seed)


def _longest(demos: Demonstrations) -> int:
    """The longest demonstrated episode. Unmarked ones count as 5,000 steps at most."""
    if demos.episode_starts is None:
        return min(len(demos), 5000)
    return int(np.diff(np.flatnonzero(demos.episode_starts), append=len(demos)).max())


def _log(policy: ClonedPolicy, demos: Demonstrations, folder: Path) -> None:
    """The result at step `len(demos)`, and the candidates' curves from coarse tiles to fine."""
    from tilecode_rl.event_log import EventLog

    log, (chosen, candidates, returns) = EventLog(folder), policy.report
    settings = {"inputs": chosen.inputs, "tile_width": chosen.tile_width, "pairs": len(demos)}
    log.hyperparameters({"agent": "Clone", "env": policy.env_id} | settings)
    for kind in sorted({candidate.inputs for candidate in candidates}):
        for depth, each in enumerate(c for c in candidates if c.inputs == kind):
            curves = {"agreement": each.agreement, "trial_return": each.trial_return}
            log.scalars(depth, {f"{kind}/{k}": v for k, v in curves.items() if v is not None})
    scores = {"eval/mean_reward": returns.mean()} if policy.report.scored else {}
    log.scalars(len(demos), {"clone/agreement": chosen.agreement} | scores)
