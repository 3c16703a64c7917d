"""The search where steps are cheap: successive halving on the compiled loop, in threads.

Policy search goes first. It takes the rest of the budget once it is far ahead of the TD learners.

Round 0 trains the replay learner beside the first guesses, and their play shows the ranges to
tile. Round 1 tries many candidates briefly, and round 2 the best third with several seeds. The
last round, which has most of the budget, trains the best afresh, one on each core.
"""

import itertools
import math
import statistics
import threading
import time
from collections import defaultdict

from gymnasium.spaces import Box

from tilecode_rl._checks import significant
from tilecode_rl.envs.budget import Budget
from tilecode_rl.runs.pool import in_threads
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
from tilecode_rl.runs.solving.judging import select, simulate
from tilecode_rl.runs.solving.laws import needs_law, search_laws
from tilecode_rl.runs.solving.measuring import Measures, measure
from tilecode_rl.runs.solving.search import ScoredAgent, Search, kind_of
from tilecode_rl.runs.trial import Trial

MANY_STEPS = 3_000_000  # With fewer, replay learns more than any online learner.
_SHARES = (0.12, 0.14, 0.2, 1.0)  # Each round's, of what is left.
_FINAL = len(_SHARES) - 1
_REPLAY = Candidate(REPLAY, {})
_LEAST_STEPS = 700_000  # A shorter run says little about a candidate.
_MOST_CANDIDATES, _MOST_FINALISTS = 48, 8
_SEEDS = 2
_REPLAY_COST = 20  # In a budget of steps alone, a replay learner gets this much fewer.
_HALVING_SECONDS = 8  # With fewer, the first guesses go straight to the last round.
_REPLAY_SECONDS = 30  # With fewer, compiling the replay learner could take them all.
_FIRST_FIT_STEPS = 2500  # By then a learner has fitted tiles, and so has run all of its code.
_PLANNED = 0.75  # Of the steps expected, since a schedule must reach its end.
_TIMING_SHARE = 0.03
_GUESSED_SPEED = 1e6
_MEASURING_STEPS = 3000
_FIRST_LAW_SHARE, _LATER_LAW_SHARE, _LEVEL_LAW_SHARE = 0.18, 0.45, 0.1
_LAW_STEPS = 6_000_000  # Policy search needs about this many to find out what memory is worth.
_NEAR, _FAR = 0.15, 0.5  # Standard deviations of the returns.
_MEASURING, _DRAWS, _TRAINING, _SCORING = range(4)  # Uses of the seed.


def race(search: Search, budget: Budget) -> None:
    """Run the rounds that remain."""
    state, measures = search.state, None
    if state.round == 0:
        share = min(max(_LAW_STEPS / budget.steps_left, _FIRST_LAW_SHARE), _LATER_LAW_SHARE)
        _search_laws(search, budget, share)
    while budget.lasts():
        if state.round == _FINAL and _law_leads(search) and not _law_leads(search, _FAR):
            is_ahead = _law_leads(search, _NEAR)  # If level, TD's long last run may well pass it.
            _search_laws(search, budget, _LATER_LAW_SHARE if is_ahead else _LEVEL_LAW_SHARE)
        if needs_law(search) or (state.round >= 2 and _law_leads(search, _FAR)):
            _search_laws(search, budget, 1.0)
            return
        if measures is None or state.round != 2:  # Better policies show better ranges.
            measures = _measure(search, budget.share(0.03)) or measures
        if measures is None:
            return
        _Round(search, measures, budget).run(_candidates(search, measures, budget))
        if budget.interrupted or state.round == _FINAL:
            return
        state.round = state.round + 1 if budget.seconds >= _HALVING_SECONDS else _FINAL


def _search_laws(search: Search, budget: Budget, share: float) -> None:
    search_laws(search, budget.share(share))
    if search.laws and not budget.interrupted:
        select(search, [search.learner, search.replay], budget)
        search.say(f"Searched for a linear law. {_standing(search)}")


def _law_leads(search: Search, spreads: float = -math.inf) -> bool:
    """Whether it is ahead of every TD learner, by so many standard deviations of its returns."""
    best, learner = search.best, search.learner
    if best is None or best not in search.laws.values():
        return False
    if not (learner and best.judged) or learner.shortfall > best.shortfall:
        return True
    return best.score - learner.score > spreads * (best.judged.returns.std() or 1e-300)


def _standing(search: Search) -> str:
    assert search.best
    kind, score = kind_of(search.best.agent), significant(search.best.score)
    return f"The best so far is {kind}, which scores {score} on the compiled loop."


def _measure(search: Search, budget: Budget) -> Measures | None:
    task, seed = search.task, search.seed(_MEASURING, search.state.round)
    trained = [each.agent for each in dict.fromkeys((search.learner, search.replay)) if each]
    imitates, plays = search.state.from_demonstrations, []
    policies = trained * (search.state.round > 0 or imitates)
    policies += [] if imitates and trained else [task.random_policy(seed)]
    for done, policy in enumerate(policies):
        part = budget.share(1 / (len(policies) - done)).part(steps=_MEASURING_STEPS)
        plays.append(task.play(policy, part, seed, keep_steps=True))
    return measure(plays, task.real.observation_space) if budget.steps_spent else None


def _candidates(search: Search, measures: Measures, budget: Budget) -> list[Candidate]:
    """A candidate for each run of the next round."""
    state, env = search.state, search.task.real
    guess = first_guess(env, measures)
    if state.round == 0:
        actor = (
            [Candidate(ACTOR_CRITIC, {})] if isinstance(env.action_space, Box) or not guess else []
        )
        replays = search.replay or not guess or budget.seconds_left >= _REPLAY_SECONDS
        return [*guess, *[_REPLAY] * bool(replays), *actor]
    if state.round == 1:
        speed = max(
            (v for k, v in state.speeds.items() if k != str(_REPLAY)),
            default=_GUESSED_SPEED,
        )
        steps = min(budget.steps_left, speed * budget.seconds_left * search.n_jobs) * _SHARES[1]
        count = int(min(max(steps / _LEAST_STEPS, 3), _MOST_CANDIDATES))
        drawn = draw_candidates(count, env, measures, search.seed(_DRAWS))
        return [_REPLAY, *drawn] if _REPLAY in state.ranking[:2] or len(drawn) < 3 else drawn
    if state.round == _FINAL:
        # With steps alone, the result must not depend on the machine.
        count = 2 if math.isinf(budget.seconds) else min(search.n_jobs, _MOST_FINALISTS)
        best = state.ranking[: max(2, count // 2)]
        again = itertools.cycle([each for each in best if each != _REPLAY] or guess)
        return list(itertools.islice(itertools.chain(best, again), count))
    # Short runs flatter fast learners, so the first guess, which is for long ones, stays in.
    best = state.ranking[: max(2, len(state.ranking) // 3)]
    best += [each for each in guess if each not in best]
    return [each for each in best for _ in range(1 if each == _REPLAY else _SEEDS)]


class _Round:
    """Gives each run the same time or steps, and scores all on the same fresh episodes."""

    def __init__(self, search: Search, measures: Measures, budget: Budget) -> None:
        self._measures = measures
        self._search, self._budget, self._number = search, budget.part(), search.state.round
        self._lock = threading.Lock()
        self._leader: tuple[tuple[float, ...], ScoredAgent] | None = None
        self._checked: dict[ScoredAgent, float] = {}  # When each unfinished run is next scored.
        self._saved = -math.inf  # The best of those scores.

    def run(self, candidates: list[Candidate]) -> None:
        search, budget, share = self._search, self._budget, _SHARES[self._number]
        waves = math.ceil(len(candidates) / search.n_jobs)
        self._seconds = budget.seconds_left * share / waves
        self._steps = budget.steps_left * share / len(candidates)
        steps = min(self._steps, _GUESSED_SPEED * self._seconds)
        self._episodes = scoring_episodes(self._measures, steps / 25)
        earlier = search.learner or search.replay
        if earlier and not (earlier is search.replay and _REPLAY in candidates):
            self._judge(earlier, len(candidates))
        runs = in_threads(
            self._one, enumerate(candidates), search.n_jobs, lambda: budget.limit(0, 0)
        )
        try:
            scores = dict(runs)
        finally:
            if self._leader:
                search.learner = self._leader[1]
                select(search, [search.learner], budget)
        if not budget.interrupted:
            self._rank(candidates, [scores[place] for place in range(len(candidates))])

    def _one(self, run: tuple[int, Candidate]) -> tuple[int, float]:
        """Train and score a candidate, and return its place with its score."""
        place, candidate = run
        search, state, steps = self._search, self._search.state, self._steps
        if self._number == _FINAL and candidate.agent == SARSA and math.isfinite(self._seconds):
            self._time(place, candidate)
        scored = self._new_agent(place, candidate) if self._budget.lasts() else None
        if scored is None:
            return place, -math.inf
        if candidate == _REPLAY and math.isinf(self._seconds):
            steps /= _REPLAY_COST
        allowed = self._budget.part(steps=steps if math.isinf(steps) else int(steps))
        scored.train(allowed.part(steps=_FIRST_FIT_STEPS))  # So compiling is no part of its time.
        part = allowed.part(self._seconds)
        try:
            search.train(scored, part, self._leads)
        except KeyboardInterrupt:  # With one core, this is the main thread. The run still counts.
            self._budget.interrupt()
        if math.isfinite(self._seconds) and part.steps_spent:
            speed = part.steps_spent / part.seconds_spent
            state.speeds[str(candidate)] = speed
            state.speeds.setdefault(candidate.agent, speed)
        return place, self._judge(scored, place)

    def _time(self, place: int, candidate: Candidate) -> None:
        """Measure the speed with the long run's finer tiles, which may outgrow the cache."""
        if probe := self._new_agent(place, candidate):
            probe.train(part := self._budget.share(_TIMING_SHARE))
            if part.steps_spent:
                self._search.state.speeds[str(candidate)] = part.steps_spent / part.seconds_spent

    def _new_agent(self, place: int, candidate: Candidate) -> ScoredAgent | None:
        search, state = self._search, self._search.state
        if candidate == _REPLAY:
            return search.replay_agent()
        usual = state.speeds.get(candidate.agent, _GUESSED_SPEED)
        planned = min(
            self._steps, _PLANNED * state.speeds.get(str(candidate), usual) * self._seconds
        )
        options = options_of(candidate, search.task.real, self._measures, int(planned))
        try:
            seed = search.seed(_TRAINING, self._number, place)
            return search.new_agent(Trial(candidate.agent, options, seed))
        except ValueError as refusal:  # The others may still suit the task.
            search.say(f"Left out {candidate.agent}: {refusal}")
            return None

    def _score(self, scored: ScoredAgent) -> float:
        if scored.diverged:
            return -math.inf
        seed = self._search.seed(_SCORING, self._number)
        judged = simulate(self._search, scored.agent, self._episodes, seed)
        scored.judge(judged, self._search.goal.risk)
        return scored.score

    def _judge(self, scored: ScoredAgent, place: int) -> float:
        score = self._score(scored)
        rank = -math.inf if scored.diverged else -scored.shortfall, score, -place
        with self._lock:
            if self._leader is None or rank > self._leader[0]:
                self._leader = rank, scored
        return score

    def _leads(self, scored: ScoredAgent) -> bool:
        """Whether a kill should leave this run, unfinished as it is, on disk."""
        best = self._search.best
        if scored is best or best is None:
            return True
        if self._number < _FINAL or time.monotonic() < self._checked.get(scored, 0.0):
            return False
        self._checked[scored] = time.monotonic() + max(5.0, self._budget.seconds_spent / 10)
        score = self._score(scored)
        leads = score > max(best.score, self._saved) and scored.shortfall <= best.shortfall
        self._saved = max(score, self._saved)
        return leads

    def _rank(self, candidates: list[Candidate], scores: list[float]) -> None:
        search, by_name = self._search, defaultdict(list)
        for candidate, score in zip(candidates, scores, strict=True):
            by_name[str(candidate)].append(score)
        distinct = {str(candidate): candidate for candidate in candidates}
        order = sorted(distinct, key=lambda name: -statistics.fmean(by_name[name]))
        if self._number < _FINAL:
            search.state.ranking = [distinct[name] for name in order]
        if search.best:
            search.checkpoint(search.best)
            search.say(
                f"Round {self._number + 1} of {_FINAL + 1}: {len(candidates)} run(s) of "
                f"{len(distinct)} setting(s). {_standing(search)}"
            )
