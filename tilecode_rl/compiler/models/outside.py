"""Calls that reach outside the environment. Messages are dropped, and clocks are unknown."""

import contextlib
import datetime
import logging
import sys
import time
import warnings
from typing import Any

import gymnasium as gym
import numpy as np

from tilecode_rl.compiler.models.table import IDLE_CONTEXT, native
from tilecode_rl.compiler.trace import Trace
from tilecode_rl.compiler.values import Value, type_name

_LEVELS = ("debug", "info", "warning", "error", "critical", "exception", "log")


@native(print, pure=False, splits=False)
def _print(t: Trace, *values: Value, file: Value = None, **options: Value) -> None:
    if not any(file is stream for stream in (None, sys.stdout, sys.stderr)):
        raise t.refusal("it writes to a file")
    t.findings.dropped.add("prints")


@native(
    warnings.warn,
    gym.logger.warn,
    gym.logger.deprecation,
    *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS),
    pure=False,
    splits=False,
)
def _log(t: Trace, *values: Value, **options: Value) -> None:
    t.findings.dropped.add("log messages")


@native(
    time.time,
    time.perf_counter,
    time.monotonic,
    time.process_time,
    datetime.datetime.now,
    pure=False,
)
def _clock(t: Trace) -> Value:
    return t.unknown("it reads the clock")


@native(np.errstate, contextlib.nullcontext, pure=False)
def _idle_context(t: Trace, **settings: Any) -> Value:
    if "raise" in settings.values():
        raise t.refusal("raising on floating-point errors is not modelled")
    return IDLE_CONTEXT


@native("library item", pure=False)
def _library_item(t: Trace, owner: Value, key: Value) -> Value:
    if isinstance(owner, np.ndarray):  # Of text.
        rows = t.call(tuple, owner)
        first, *rest = key if isinstance(key, tuple) else (key,)
        row = t.call(_item, rows, first)
        return t.call(_item, row, tuple(rest) if len(rest) > 1 else rest[0]) if rest else row
    return t.unknown(f"indexing a {type_name(owner)} is not modelled", shared=True)


def _item(owner: Any, key: Any) -> Any:
    return owner[key]
