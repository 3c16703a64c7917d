"""The search where steps are cheap: successive halving on the compiled loop, in threads.

Round 0 trains the replay learner beside the first guesses, and their play shows the ranges to
tile. Round 1 tries many candidates briefly, and round 2 the best third with several seeds. The
last round, which has most of the budget, trains the best afresh, one on each core.
"""

import itertools
import math
import statistics
import threading
import time
import warnings
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from gymnasium.spaces import Box

from tilecode_rl._checks import significant
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.solving.candidates import (
    ACTOR_CRITIC,
    REPLAY,
    SARSA,
    Candidate,
    draw_candidates,
    first_guess,
    options_of,
    scoring_episodes,
)
from tilecode_rl.runs.solving.search import Search
from tilecode_rl.runs.solving.survey import Survey, survey_of
from tilecode_rl.runs.solving.trial import Trial

MANY_STEPS = 3_000_000  # With fewer, replay learns more than any online learner.
_SHARES = (0.12, 0.14, 0.2, 1.0)  # Each round's, of what is left.
_FINAL = len(_SHARES) - 1
_PILOT = Candidate(REPLAY, {})
_LEAST_STEPS = 700_000  # A shorter run says little about a candidate.
_MOST_CANDIDATES, _MOST_FINALISTS = 48, 8
_SEEDS = 2
_REPLAY_COST = 20  # In a budget of steps alone, a replay learner gets this much fewer.
_HALVING_SECONDS = 8  # With fewer, the first guesses go straight to the last round.
_PILOT_SECONDS = 30  # With fewer, compiling the replay learner could take them all.
_FIRST_FIT_STEPS = 2500  # By then a learner has fitted tiles, and so has run all of its code.
_PLANNED = 0.75  # Of the steps expected, since a schedule must reach its end.
_TIMING_SHARE = 0.03
_GUESSED_SPEED = 1e6
_SURVEY_STEPS = 3000
_SURVEYS, _DRAWS, _TRAINING, _SCORING = range(4)  # Uses of the seed.


def race(search: Search, budget: Budget) -> None:
    """Run the rounds that remain."""
    state, survey = search.state, None
    while budget.lasts():
        if survey is None or state.round != 2:  # Better policies show better ranges.
            survey = _survey(search, budget.share(0.03)) or survey
        if survey is None:
            return
        with warnings.catch_warnings(action="ignore"):  # The user chose no candidate's settings.
            _Round(search, survey, budget).run(_entrants(search, survey, budget))
        if budget.interrupted or state.round == _FINAL:
            return
        state.round = state.round + 1 if budget.seconds >= _HALVING_SECONDS else _FINAL


def _survey(search: Search, budget: Budget) -> Survey | None:
    task, seed = search.task, search.seed(_SURVEYS, search.state.round)
    played = [trial.agent for trial in dict.fromkeys((search.best, search.pilot)) if trial]
    policies = played * (search.state.round > 0 or search.imitates)
    policies += [] if search.imitates else [task.random_policy(seed)]
    steps: list[Any] = []
    for done, policy in enumerate(policies):
        part = budget.share(1 / (len(policies) - done)).part(steps=_SURVEY_STEPS)
        steps += task.steps(policy, part, seed)
    return survey_of(steps, task.real.observation_space) if steps else None


def _entrants(search: Search, survey: Survey, budget: Budget) -> list[Candidate]:
    """A candidate for each run of the next round."""
    state, env = search.state, search.task.real
    guess = first_guess(env, survey)
    if state.round == 0:
        actor = (
            [Candidate(ACTOR_CRITIC, {})] if isinstance(env.action_space, Box) or not guess else []
        )
        pilots = search.pilot or not guess or budget.seconds_left >= _PILOT_SECONDS
        return [*guess, *[_PILOT] * bool(pilots), *actor]
    if state.round == 1:
        speed = max(
            (v for k, v in state.speeds.items() if k != str(_PILOT)), default=_GUESSED_SPEED
        )
        steps = min(budget.steps_left, speed * budget.seconds_left * search.n_jobs) * _SHARES[1]
        count = int(min(max(steps / _LEAST_STEPS, 3), _MOST_CANDIDATES))
        drawn = draw_candidates(count, env, survey, search.seed(_DRAWS))
        return [_PILOT, *drawn] if _PILOT in state.ranking[:2] or len(drawn) < 3 else drawn
    if state.round == _FINAL:
        # With steps alone, the result must not depend on the machine.
        count = 2 if math.isinf(budget.seconds) else min(search.n_jobs, _MOST_FINALISTS)
        best = state.ranking[: max(2, count // 2)]
        again = itertools.cycle([each for each in best if each != _PILOT] or guess)
        return list(itertools.islice(itertools.chain(best, again), count))
    # Short runs flatter fast learners, so the first guess, which is for long ones, stays in.
    best = state.ranking[: max(2, len(state.ranking) // 3)]
    best += [each for each in guess if each not in best]
    return [each for each in best for _ in range(1 if each == _PILOT else _SEEDS)]


class _Round:
    """Gives each run the same time or steps, and scores all on the same fresh episodes."""

    def __init__(self, search: Search, survey: Survey, budget: Budget) -> None:
        self._survey = survey
        self._search, self._budget, self._number = search, budget.part(), search.state.round
        self._lock = threading.Lock()
        self._leader: tuple[float, int, Trial] | None = None
        self._checked: dict[Trial, float] = {}  # When each unfinished run is next scored.
        self._saved = -math.inf  # The best of those scores.

    def run(self, entrants: list[Candidate]) -> None:
        search, budget, share = self._search, self._budget, _SHARES[self._number]
        waves = math.ceil(len(entrants) / search.n_jobs)
        self._seconds = budget.seconds_left * share / waves
        self._steps = budget.steps_left * share / len(entrants)
        steps = min(self._steps, _GUESSED_SPEED * self._seconds)
        self._episodes = scoring_episodes(self._survey, steps / 25)
        if search.best and not (search.best is search.pilot and _PILOT in entrants):
            self._judge(search.best, len(entrants))
        with ThreadPoolExecutor(search.n_jobs) as threads:
            try:
                scores = list(threads.map(self._one, itertools.count(), entrants))
            except KeyboardInterrupt:
                budget.interrupt()
                raise
            finally:
                budget.limit(0, 0)  # After an error in one run, the others stop too.
                threads.shutdown()
                if self._leader:
                    search.best = self._leader[2]
        self._rank(entrants, scores)

    def _one(self, place: int, candidate: Candidate) -> float:
        search, state, steps = self._search, self._search.state, self._steps
        if self._number == _FINAL and candidate.agent == SARSA and math.isfinite(self._seconds):
            self._time(place, candidate)
        trial = self._new_trial(place, candidate) if self._budget.lasts() else None
        if trial is None:
            return -math.inf
        if candidate == _PILOT and math.isinf(self._seconds):
            steps /= _REPLAY_COST
        allowed = self._budget.part(steps=steps if math.isinf(steps) else int(steps))
        trial.train(allowed.part(steps=_FIRST_FIT_STEPS))  # So compiling is no part of its time.
        search.train(trial, part := allowed.part(self._seconds), self._leads)
        if math.isfinite(self._seconds) and part.steps_spent:
            speed = part.steps_spent / part.seconds_spent
            state.speeds[str(candidate)] = speed
            state.speeds.setdefault(candidate.agent, speed)
        return self._judge(trial, place)

    def _time(self, place: int, candidate: Candidate) -> None:
        """Measure the speed with the long run's finer tiles, which may outgrow the cache."""
        if probe := self._new_trial(place, candidate):
            probe.train(part := self._budget.share(_TIMING_SHARE))
            if part.steps_spent:
                self._search.state.speeds[str(candidate)] = part.steps_spent / part.seconds_spent

    def _new_trial(self, place: int, candidate: Candidate) -> Trial | None:
        search, state = self._search, self._search.state
        if candidate == _PILOT:
            return search.piloting()
        usual = state.speeds.get(candidate.agent, _GUESSED_SPEED)
        planned = min(
            self._steps, _PLANNED * state.speeds.get(str(candidate), usual) * self._seconds
        )
        options = options_of(candidate, search.task.real, self._survey, int(planned))
        try:
            return search.new_trial(candidate, search.seed(_TRAINING, self._number, place), options)
        except ValueError as refusal:  # The others may still suit the task.
            search.say(f"Left out {candidate.agent}: {refusal}")
            return None

    def _score(self, trial: Trial) -> float:
        if trial.diverged:
            return -math.inf
        seed = self._search.seed(_SCORING, self._number)
        return float(trial.agent.simulated_returns(self._episodes, seed).mean())

    def _judge(self, trial: Trial, place: int) -> float:
        trial.score = self._score(trial)
        with self._lock:
            if self._leader is None or (trial.score, -place) > self._leader[:2]:
                self._leader = trial.score, -place, trial
        return trial.score

    def _leads(self, trial: Trial) -> bool:
        """Whether a kill should leave this run, unfinished as it is, on disk."""
        best = self._search.best
        if trial is best or best is None:
            return True
        if self._number < _FINAL or time.monotonic() < self._checked.get(trial, 0.0):
            return False
        self._checked[trial] = time.monotonic() + max(5.0, self._budget.seconds_spent / 10)
        score = self._score(trial)
        leads, self._saved = score > max(best.score, self._saved), max(score, self._saved)
        return leads

    def _rank(self, entrants: list[Candidate], scores: list[float]) -> None:
        search, by_name = self._search, defaultdict(list)
        for candidate, score in zip(entrants, scores, strict=True):
            by_name[str(candidate)].append(score)
        distinct = {str(candidate): candidate for candidate in entrants}
        order = sorted(distinct, key=lambda name: -statistics.fmean(by_name[name]))
        if self._number < _FINAL:
            search.state.ranking = [distinct[name] for name in order]
        if (best := search.best) is not None:
            search.checkpoint(best)
            search.say(
                f"Round {self._number + 1} of {_FINAL + 1}: {len(entrants)} run(s) of "
                f"{len(distinct)} setting(s). The best so far is {type(best.agent).__name__}, "
                f"which scores {significant(best.score)} on the compiled loop."
            )
