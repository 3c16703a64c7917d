import importlib.util
import re
import signal

import pytest

EXTRAS = "Box2D", "onnx", "stable_baselines3", "torch"
MISSING = [name for name in EXTRAS if importlib.util.find_spec(name) is None]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Scripts and pages use the extras freely. One that fails for want of an extra is skipped."""
    try:
        return (yield)
    except Exception as error:
        for name in MISSING:
            if re.search(rf"No module named '{name}'|\b{name}\b.* is not installed", str(error)):
                pytest.skip(f"{name} is not installed")
        raise


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_interrupts():
    """A shell's background jobs ignore SIGINT, and several tests send it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)
