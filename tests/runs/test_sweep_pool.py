import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import gymnasium as gym
import pandas as pd
import pytest

from tilecode_rl import read_sweep, sweep

SWEEP = {
    "grid": {"alpha": [0.1, 0.5]},
    "seeds": 3,
    "episodes": 15,
    "n_eval_episodes": 3,
    "preset": None,
    "curves": True,
}


def cart_pole_that(act):
    """A factory that only cloudpickle can send. A worker process calls `act` as it runs."""
    home = os.getpid()

    def make():
        if os.getpid() != home:
            act()
        return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: 2 * reward)

    return make


@pytest.fixture(scope="module")
def expected():
    return sweep(cart_pole_that(None), **SWEEP, n_jobs=1)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_the_number_of_threads_changes_nothing():
    one, five = (sweep("CartPole-v1", **SWEEP, n_jobs=n) for n in (1, 5))
    pd.testing.assert_frame_equal(one, five, check_exact=True)
    assert one["mean_training_return"].nunique() > 3


def test_an_environment_stepped_from_python_gets_processes(expected, tmp_path):
    env = cart_pole_that(lambda: (tmp_path / str(os.getpid())).touch())
    pd.testing.assert_frame_equal(sweep(env, **SWEEP, n_jobs=2), expected, check_exact=True)
    assert list(tmp_path.iterdir())


def test_a_dead_process_is_an_error_that_says_how_to_go_on():
    with pytest.raises(OSError, match="resumes"):
        sweep(cart_pole_that(lambda: os._exit(1)), **SWEEP, n_jobs=2)


def test_an_environment_that_cannot_be_sent_says_so():
    with pytest.raises(ValueError, match="n_jobs=1"):
        sweep(cart_pole_that(threading.Lock().locked), **SWEEP, n_jobs=2)


def test_a_users_thread_pool_changes_nothing_and_stays_open(expected):
    with ThreadPoolExecutor(3) as executor:
        results = sweep(cart_pole_that(None), **SWEEP, executor=executor)
        assert executor.submit(abs, -1).result() == 1
    pd.testing.assert_frame_equal(results, expected, check_exact=True)


def test_a_fresh_process_runs_an_id_that_only_this_one_registered(expected, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Doubled-v0", cart_pole_that(lambda: None))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        results = sweep(spec.id, **SWEEP, executor=executor)
    pd.testing.assert_frame_equal(results, expected, check_exact=True)


def test_dask_changes_nothing_by_executor_client_or_address(client):
    expected = sweep("CartPole-v1", **SWEEP)
    for executor in (client.get_executor(), client, client.scheduler.address):
        results = sweep("CartPole-v1", **SWEEP, executor=executor)
        pd.testing.assert_frame_equal(results, expected, check_exact=True)


def test_a_patched_class_that_workers_lack_is_refused(client, monkeypatch):
    monkeypatch.setattr("gymnasium.envs.classic_control.AcrobotEnv.LINK_MASS_1", 3.0)
    with pytest.raises(ValueError, match="another environment"):
        sweep("Acrobot-v1", **SWEEP, executor=client)


def test_a_lost_dask_worker_costs_only_time(client, expected, tmp_path):
    def die_once():
        try:
            (tmp_path / "died").touch(exist_ok=False)
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    results = sweep(cart_pole_that(die_once), **SWEEP, executor=client)
    assert (tmp_path / "died").exists()
    pd.testing.assert_frame_equal(results, expected, check_exact=True)


def test_an_environments_own_error_reaches_the_caller_and_finished_runs_are_kept(tmp_path):
    class Fragile(gym.Wrapper):
        def reset(self, **arguments):
            if len(list(tmp_path.glob("curves/*.npz"))) >= 2:
                raise RuntimeError("the motor burnt out")
            return super().reset(**arguments)

    with pytest.raises(RuntimeError, match="the motor burnt out"):
        sweep(Fragile(gym.make("CartPole-v1")), **SWEEP, n_jobs=1, out=tmp_path)
    assert 2 <= len(read_sweep(tmp_path)) < 6


def test_ctrl_c_ends_runs_that_would_take_days_and_keeps_none_of_them(tmp_path):
    def training():
        stacks = map(traceback.extract_stack, sys._current_frames().values())
        return any(frame.name == "run_job" for stack in stacks for frame in stack)

    def interrupt():
        while not training():
            time.sleep(0.01)
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    interrupter = threading.Thread(target=interrupt, daemon=True)
    interrupter.start()
    with pytest.raises(KeyboardInterrupt):
        sweep("MountainCar-v0", {}, total_timesteps=10**13, preset=None, n_jobs=2, out=tmp_path)
    interrupter.join()
    deadline = time.monotonic() + 60
    while training():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert read_sweep(tmp_path).empty


def test_threads_that_first_load_a_simulator_together_give_one_threads_result():
    program = """
from tilecode_rl import sweep
sizes = {"seeds": 1, "total_timesteps": 200_000, "n_eval_episodes": 0, "preset": None}
for n_jobs in (4, 1):  # The quick run ends while the others train.
    results = sweep("MountainCar-v0", {"n_tilings": [1, 200, 201, 202]}, **sizes, n_jobs=n_jobs)
    print(results["mean_training_return"].tolist())
"""
    four, one = subprocess.check_output([sys.executable, "-c", program]).splitlines()
    assert four == one


def test_workers_do_not_outlive_a_killed_parent():
    program = """
import os, signal, time
from tilecode_rl.runs.pool import worker_processes
with worker_processes(1) as workers:
    print(workers.submit(abs, -7).result(), flush=True)
    workers.submit(time.sleep, 600)
    os.kill(os.getpid(), signal.SIGKILL)
"""
    # The worker holds the pipes too, so they close only when it has gone.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120)
    assert done.stdout.strip() == b"7"
