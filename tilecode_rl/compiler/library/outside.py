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

from tilecode_rl.compiler.operations.indexing import get_item
from tilecode_rl.compiler.operations.registry import IDLE_CONTEXT, intrinsic
from tilecode_rl.compiler.values.symbolic import Value, type_name
from tilecode_rl.compiler.values.tracer import Tracer

_LEVELS = ("debug", "info", "warning", "error", "critical", "exception", "log")


@intrinsic(print, pure=False, splits=False)
def _print(t: Tracer, *values: Value, file: Value = None, **options: Value) -> None:
    if not any(file is stream for stream in (None, sys.stdout, sys.stderr)):
        raise t.refusal("it writes to a file")
    t.analysis.dropped.add("prints")


@intrinsic(
    warnings.warn,
    gym.logger.warn,
    gym.logger.deprecation,
    *(getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS),
    pure=False,
    splits=False,
)
def _log(t: Tracer, *values: Value, **options: Value) -> None:
    t.analysis.dropped.add("log messages")


@intrinsic(
    time.time,
    time.perf_counter,
    time.monotonic,
    time.process_time,
    datetime.datetime.now,
    pure=False,
)
def _clock(t: Tracer) -> Value:
    return t.unknown("it reads the clock")


@intrinsic(np.errstate, contextlib.nullcontext, pure=False)
def _idle_context(t: Tracer, **settings: Any) -> Value:
    if "raise" in settings.values():
        raise t.refusal("raising on floating-point errors is not modelled")
    return IDLE_CONTEXT


@intrinsic("library item", pure=False)
def _library_item(t: Tracer, owner: Value, key: Value) -> Value:
    if isinstance(owner, np.ndarray):  # Of text, or of other constants.
        first, *rest = key if isinstance(key, tuple) else (key,)
        if isinstance(first, slice) and rest:
            return t.unknown("this slice of an array of text or objects is not modelled")
        row = get_item(t, tuple(owner), first)
        return get_item(t, row, tuple(rest) if len(rest) > 1 else rest[0]) if rest else row
    return t.unknown(f"indexing a {type_name(owner)} is not modelled", shared=True)
