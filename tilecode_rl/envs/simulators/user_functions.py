"""Compile a user's `reset`, `step` and `observe`, and say briefly what is wrong with them."""

import contextlib
import functools
import inspect
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning

from tilecode_rl._numba.jit import callee, jit
from tilecode_rl.envs.simulators.adapters import adapters, whole_state
from tilecode_rl.envs.simulators.layout import MAX_SIZE, RowLayout
from tilecode_rl.envs.simulators.outside_values import Function, frozen
from tilecode_rl.envs.simulators.simulator import ENTRY, GENERATOR, Simulator

_PARAMETERS = {"reset": ("rng",), "step": ("state", "action", "rng"), "observe": ("state",)}
_PARAMETERS["reward"] = "obs", "action", "previous_action"
_NUMBER = (types.Integer, types.Float, types.Boolean)
_SEQUENCE = (types.Array, types.List)
_ARRAY = types.float64[::1]
_FORMS = "a tuple of numbers, a 1-D array or one number"
_CURES = {
    "unify return type": "Give every return the same shape.",
    "setitem(UniTuple": "A tuple cannot be changed: return a new one.",
}
_GENERAL_CURE = "Keep to the Python and NumPy that numba supports."


def plain_function(role: str, function: Any) -> Function:
    """The one Python function that stands for all with this code and these outside values.

    A jitted function is unwrapped, to be compiled again with bounds checks.
    """
    function = getattr(function, "py_func", function)
    form = f"{role}({', '.join(_PARAMETERS[role])})"
    if not inspect.isfunction(function):
        raise ValueError(f"{role} must be a plain function {form}, not {function!r}.")
    try:
        inspect.signature(function).bind(*_PARAMETERS[role])
    except TypeError:
        given = ", ".join(inspect.signature(function).parameters)
        raise ValueError(f"{role} must have the form {form}, but it takes ({given}).") from None
    return frozen(function)


@contextlib.contextmanager
def first_call(role: str) -> Iterator[None]:
    """Name the function that fails its trial: compiled code leaves no traceback."""
    try:
        yield
    except (IndexError, ArithmeticError) as error:
        raise ValueError(f"{role} failed when tried, with {error!r}.") from None


@global_compiler_lock  # Threads that ask at once must get one and the same simulator.
@functools.cache
def compile_simulator(
    reset: Function, step: Function, observe: Function | None, layout: RowLayout
) -> Simulator:
    """Compile and try a user's functions, once in a process. The result has no time limit."""
    reset_jit, start = _compile("reset", reset, GENERATOR)
    _require_numbers("reset must return the state as", start)
    with first_call("reset"):
        state_size = np.size(reset_jit(np.random.default_rng(0)))
    if not 1 <= state_size <= MAX_SIZE:
        raise ValueError(f"A state holds 1 to {MAX_SIZE:,} numbers; reset returned {state_size:,}.")
    if isinstance(start, types.BaseTuple):
        state_type = types.UniTuple(types.float64, state_size)
    else:
        state_type = _ARRAY if isinstance(start, _SEQUENCE) else types.float64

    action_type = _ARRAY if layout.action_size else types.int64
    step_jit, result = _compile("step", step, state_type, action_type, GENERATOR)
    _check_step_result(result, state_size)

    if observe is None:
        observe_jit, seen = whole_state, state_type
        if state_size != layout.observation_size:
            raise ValueError(
                f"reset returns a state of length {state_size}, but observation_space holds "
                f"{layout.observation_size}. Match them, or pass observe= to map one to the other."
            )
    else:
        observe_jit, seen = _compile("observe", observe, state_type)
        _require_numbers("observe must return", seen)
        _require_length("observe returns", seen, "observation_space", layout.observation_size)

    # Counting references is slow, and needed only to free arrays that the functions return.
    counted = any(isinstance(kind, _SEQUENCE) for kind in (start, result[0], seen))
    rows = adapters(reset_jit, step_jit, observe_jit, state_type, state_size, layout)
    reset_row, act = (callee(row, ENTRY, _nrt=counted) for row in rows)
    return Simulator(reset_row, act, state_size, None)


@functools.cache
def _compile(role: str, function: Function, *arguments: Any) -> tuple[Any, Any]:
    """Return the jitted function and the type of its result."""
    # Reference counting stays on: the user's jitted helpers inherit it, and may allocate.
    dispatcher = jit(function, boundscheck=True, forceinline=True, _nrt=True)
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            _, _, filled, _ = dispatcher.get_call_template(arguments, {})
    except Exception as error:  # Besides numba's own errors, whatever its passes stumble on.
        raise ValueError(f"numba cannot compile {role}{_summary(error)}") from None
    return dispatcher, dispatcher.overloads[tuple(filled)].signature.return_type


def _summary(error: Exception) -> str:
    """Cut numba's report down to the place, the cause and the cure."""
    text = re.sub(r"\x1b\[[\d;]*m", "", str(error))
    places = [(Path(file), line) for file, line in re.findall(r'File "(.+)", line (\d+)', text)]
    own = [f" ({file.name}, line {line})" for file, line in places if "numba" not in file.parts]
    where = own[0] if own else ""
    if helper := re.search(r"Untyped global name '(\w+)'.*", text):
        cure = "Outside values are numbers, tuples, arrays, objects of those, or functions."
        return f"{where}: it cannot use {helper[1]!r}. {cure}"
    if outside := re.search(r"assigned to variable '(\w+)' in globals", text):
        return f"{where}: it cannot use {outside[1]!r}. Make it a tuple or a NumPy array."
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("Failed in")] or [repr(error)]
    cause = " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]
    cause = re.sub(r"Function\(<[^>]*>\) found for signature: >>>", "for", cause)
    cure = next((cure for sign, cure in _CURES.items() if sign in cause), _GENERAL_CURE)
    return f"{where}: {cause[:200].rstrip('.')}. {cure}"


def _check_step_result(result: Any, state_size: int) -> None:
    if isinstance(result, types.BaseTuple) and len(result) in (4, 5):
        raise ValueError(
            f"step returns {len(result)} values, as a Gymnasium class's does. Return (state, "
            "reward, terminated) and pass max_episode_steps=, or give the class to compile_env."
        )
    if not isinstance(result, types.BaseTuple) or len(result) != 3:
        raise ValueError(f"step must always return (state, reward, terminated), not {result}.")
    state, reward, terminated = result
    _require_numbers("step must return the state as", state)
    _require_length("step returns a state of", state, "reset's", state_size)
    if not isinstance(reward, _NUMBER):
        raise ValueError(f"step must return the reward as one number, not {reward}.")
    if not isinstance(terminated, types.Boolean | types.Integer):
        raise ValueError(
            f"step must return (state, reward, terminated) with a bool last, not {terminated}."
        )


def _require_numbers(demand: str, kind: Any) -> None:
    if isinstance(kind, types.BaseTuple):
        parts = list(kind)
    elif isinstance(kind, _SEQUENCE) and getattr(kind, "ndim", 1) == 1:
        parts = [kind.dtype]
    else:
        parts = [kind]
    if not all(isinstance(part, _NUMBER) for part in parts):
        raise ValueError(f"{demand} {_FORMS}, not {kind}.")


def _require_length(subject: str, kind: Any, other: str, size: int) -> None:
    """Arrays have no length until they exist, so the adapters check those on every call."""
    length = len(kind) if isinstance(kind, types.BaseTuple) else 1
    if not isinstance(kind, _SEQUENCE) and length != size:
        raise ValueError(f"{subject} length {length}, but {other} has length {size}. Match them.")
