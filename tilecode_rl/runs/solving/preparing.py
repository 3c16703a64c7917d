"""Setting a search up: masks, a time limit, a translation, and the agent to begin from."""

import math
import warnings

import joblib
from gymnasium.spaces import Box

from tilecode_rl.data.pairing import Demonstrations, demonstrations_of
from tilecode_rl.envs.budget import Budget
from tilecode_rl.envs.episodes import ENDLESS_STEPS, OWN_ENDING_STEPS, TRUNCATED
from tilecode_rl.envs.limits import time_limit
from tilecode_rl.runs.loading import load
from tilecode_rl.runs.solving.candidates import POLICY_SEARCH, REPLAY
from tilecode_rl.runs.solving.search import ScoredAgent, Search
from tilecode_rl.runs.trial import named

_TRANSLATING_SECONDS, _TRANSLATING_STEPS = 5, 10_000  # The least that pay for a translation.
_TRANSLATING_SHARE = 0.6  # Of the seconds. A slower translation is given up.
_PROBING_SHARE = 0.05
_FIRST_EPISODE_SHARE = 0.2  # A search could learn little from episodes longer than this.
_SHORTEST_CUT = 1000
_WATCHING_SHARE, _WATCHED_STEPS = 0.2, 6000
_PROBE, _WATCHING = 20, 22  # Uses of the seed.


def prepare(search: Search) -> None:
    """All that can refuse what the user gave. It writes no file."""
    task, state, budget = search.task, search.state, search.budget
    is_resumed = bool(search.folder and search.folder.is_resumed)
    will_step = task.playable and budget.steps > 0
    if will_step:
        task.look_for_masks(search.seed(_PROBE))
    if task.baseline:
        task.baseline.check(task.real, search.seed(_PROBE))
    if state.cut and task.playable:
        task.limit_episodes(state.cut)
    if will_step and not (is_resumed or time_limit(task.real)) and task.demonstrations is None:
        _limit_by_play(search)
    if is_resumed:
        _reopen(search)
    if task.playable and budget.lasts():
        was_compiled = bool(search.best and search.best.agent.backend == "compiled")
        has_time = was_compiled or budget.seconds_left >= _TRANSLATING_SECONDS
        pays = has_time and budget.steps >= _TRANSLATING_STEPS
        seconds = math.inf if was_compiled else _TRANSLATING_SHARE * budget.seconds_left
        search.say(task.compile(budget, seconds if pays else 0))
    if task.demonstrations is not None:
        learn_demonstrations(search)
    if task.baseline and not task.shown and budget.lasts():
        _watch_baseline(search)


def learn_demonstrations(search: Search) -> None:
    """Have the replay learner learn them, unless it already has."""
    given, state = search.task.demonstrations, search.state
    is_log = isinstance(given, Demonstrations)
    digest = joblib.hash((given.observations, given.actions, given.rewards)) if is_log else "policy"
    if search.replay and is_log and digest in state.logs:
        search.say("The saved agent has already learned from these demonstrations.")
        return
    search.say("Learning from the demonstrations.")
    replay = search.replay_agent()
    replay.agent.learn_from(given, check_memory=not search.goal.memory)
    replay.trial, state.from_demonstrations = None, True
    state.logs.append(digest)


def limit_by_first_episode(search: Search) -> None:
    """After demonstrations nothing plays at random, so training itself waits for an ending."""
    replay, task = search.replay, search.task
    if replay and search.state.from_demonstrations and not time_limit(task.real):
        replay.train(_waiting_budget(search), episodes=1)
        _limit(search, replay.agent.episode_lengths.max(initial=0))
        replay.agent.set_env(task.training_env())


def warn_if_cut(search: Search) -> None:
    """Tell of a time limit that the search added, if it ended any of the winner's episodes."""
    cut = search.state.cut
    if cut and search.best and search.best.agent.episode_lengths.max(initial=0) >= cut:
        warnings.warn(
            f"The environment has no time limit, so episodes were cut at {cut:,} steps. For "
            "another limit, pass --max-episode-steps, or wrap it in gymnasium's TimeLimit.",
            stacklevel=2,
        )


def _reopen(search: Search) -> None:
    """Take up the agent that a stopped search saved."""
    assert search.folder
    run, task = search.folder.run, search.task
    if run.has_agent:
        agent = load(run.path, task.plant or task.real)
        search.best = ScoredAgent(agent, search.state.trial)
        search.replay = search.best if named(type(agent)) == REPLAY else None
        if named(type(agent)) == POLICY_SEARCH:
            search.laws[agent.settings["memory"]] = search.best
        else:
            search.learner = search.best
        if task.demonstrations is not None and not search.replay:
            raise ValueError(
                f"{run.path} holds a {type(agent).__name__}, which cannot learn from "
                "demonstrations. Leave out --from, or start a new run."
            )
    elif search.state.from_demonstrations and task.demonstrations is None:
        raise ValueError(
            f"The search in {run.path} was stopped before it had learned from its "
            "demonstrations. Pass them again with --from."
        )


def _watch_baseline(search: Search) -> None:
    """Its episodes are where the learners start."""
    task, budget = search.task, search.budget.share(_WATCHING_SHARE).part(steps=_WATCHED_STEPS)
    played = task.play(task.baseline, budget, search.seed(_WATCHING), keep_steps=True)
    if played.steps and len(played.steps.rewards):
        space, actions = task.real.action_space, played.steps.actions
        if isinstance(space, Box):  # A PID often leaves this to the plant.
            actions[:] = actions.clip(space.low.ravel(), space.high.ravel())
        task.shown = demonstrations_of(played)


def _limit_by_play(search: Search) -> None:
    """Wait for a first ending, then see a few more. An environment that truncates needs none."""
    task, budget, seed = search.task, search.budget, search.seed(_PROBE)
    policy = task.baseline or task.random_policy(seed)
    brief = budget.share(_PROBING_SHARE).part(steps=ENDLESS_STEPS)
    patient = _waiting_budget(search)
    try:
        first = task.play(policy, patient, seed, n_episodes=1)
        more = task.play(policy, brief.part(steps=brief.steps - patient.steps_spent), seed + 1)
    except OverflowError:  # The plant ran away, which policy search can cure.
        _limit(search, patient.steps_spent)
        return
    if TRUNCATED not in (*first.endings, *more.endings):
        _limit(search, max([*first.lengths, *more.lengths], default=0))


def _waiting_budget(search: Search) -> Budget:
    return search.budget.share(_FIRST_EPISODE_SHARE).part(steps=OWN_ENDING_STEPS)


def _limit(search: Search, longest: int) -> None:
    """Bound the episodes of a policy that never reaches the ending, if there is one."""
    search.state.cut = max(2 * int(longest), _SHORTEST_CUT)
    search.task.limit_episodes(search.state.cut)
    search.say(f"An episode that reaches {search.state.cut:,} steps will be cut there.")
