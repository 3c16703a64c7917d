"""The C for each kind of head, which turns `sums[]` into outputs."""

import functools
from typing import NamedTuple

import numpy as np

from tilecode_rl._numba.jit import Ints
from tilecode_rl.exporting.c.text import Source, block, plus
from tilecode_rl.exporting.interface import FLOAT_MAX
from tilecode_rl.model.heads.clipped import Clipped
from tilecode_rl.model.heads.gated import Gated
from tilecode_rl.model.heads.head import Choice, Head
from tilecode_rl.model.heads.largest import Largest
from tilecode_rl.model.heads.nearest import Nearest


class HeadNames(NamedTuple):
    """Where one head writes. Its variables' and tables' names end in its `number`."""

    number: int
    output: str
    first: int  # of its outputs
    shifts: Ints | None  # `Model.mask_shifts` from there on, if there is a `mask`


@functools.singledispatch
def head_code(head: Head, source: Source, names: HeadNames) -> tuple[str, str]:
    """Statements that may still `return 1`, and statements that then write the outputs."""
    raise ValueError(f"A head of kind {type(head).__name__} cannot be written as C.")


@head_code.register
def _clipped(head: Clipped, source: Source, names: HeadNames) -> tuple[str, str]:
    return "", _within_limits(head, source, names, "")


@head_code.register
def _gated(head: Gated, source: Source, names: HeadNames) -> tuple[str, str]:
    source.code_bytes += 64
    lower, higher = (f"sums[{head.column + k}]" for k in (1, 2))
    gate = f"""
            if ({lower} > 0 || {higher} > 0)
                value = {lower} >= {higher} ? low : high;"""
    return "", _within_limits(head, source, names, gate)


def _within_limits(head: Clipped, source: Source, names: HeadNames, last: str) -> str:
    source.code_bytes += 80
    low, high = map(source.number, np.clip(head.limits, -FLOAT_MAX, FLOAT_MAX))
    value = f"sums[{head.column}]"
    if (head.scale, head.offset) != (1, 0):
        source.code_bytes += 32
        value = f"{source.number(head.offset)} + {source.number(head.scale)} * {value}"
    rounding = f"""
            if (value > -1e9f && value < 1e9f)
                value = (@_real)lrint{source.f}(value);"""
    text = f"""
        {{
            const @_real low = {low}, high = {high};
            @_real value = {value};{rounding * head.rounded}{last}
            value = value > high ? high : value > low ? value : low;
            {names.output}[{names.first}] = (float)value;
        }}"""
    return block(text, 1)


@head_code.register
def _largest(head: Largest, source: Source, names: HeadNames) -> tuple[str, str]:
    source.code_bytes += 64
    best, largest = f"best_{names.number}", f"largest_{names.number}"
    start = "0" if head.relative else f"sums[{head.column}]"
    column = f"sums[{plus('i', head.column - head.relative)}]"
    if names.shifts is not None:
        text = _best_allowed(head, source, names, f"i ? {column} : {start}")
        return text, _row(head, source, names)
    text = f"""
        int32_t {best} = 0;
        {source.sum_type} {largest} = {start};
        for (int32_t i = 1; i < {len(head.values)}; i++)
            if ({column} > {largest}) {{
                {largest} = {column};
                {best} = i;
            }}"""
    return block(text, 1), _row(head, source, names)


@head_code.register
def _nearest(head: Nearest, source: Source, names: HeadNames) -> tuple[str, str]:
    source.code_bytes += 64
    level, total, last = f"level_{names.number}", f"sums[{head.column}]", len(head.values) - 1
    text = block(f"@_real {level} = {total} > {last} ? {last} : {total} > 0 ? {total} : 0;", 1)
    rounded = f"(int32_t)lrint{source.f}({level})"  # AVR's library has lrint, but no rint.
    if names.shifts is None:
        text += block(f"int32_t best_{names.number} = {rounded};", 1)
    else:
        score = f"i == {rounded} ? 1 : -fabs{source.f}({level} - (@_real)i)"
        text += _best_allowed(head, source, names, score)
    return text, _row(head, source, names)


def _best_allowed(head: Choice, source: Source, names: HeadNames, score: str) -> str:
    """Statements that set `best_N` to the allowed choice `i` with the largest score."""
    assert names.shifts is not None
    source.code_bytes += 80
    (count, width), n = head.values.shape, names.number
    flags = source.table(f"flags_{n}", head.values.astype(np.int64) + names.shifts[:width])
    text = f"""
        int32_t best_{n} = -1;
        @_real largest_{n} = 0;
        for (int32_t i = 0; i < {count}; i++) {{
            @_real score = {score};
            int allowed = 1;
            for (int32_t k = 0; mask && k < {width}; k++)
                allowed &= mask[{flags}[i * {width} + k]] != 0;
            if (allowed && (best_{n} < 0 || score > largest_{n})) {{
                largest_{n} = score;
                best_{n} = i;
            }}
        }}
        if (best_{n} < 0)
            return 1;"""
    return block(text, 1)


def _row(head: Choice, source: Source, names: HeadNames) -> str:
    """Statements that write choice `best_N`."""
    width, n = head.n_outputs, names.number
    values = source.table(f"choices_{n}", head.values.astype(np.float32))
    text = f"""
        for (int32_t k = 0; k < {width}; k++)
            {names.output}[{plus("k", names.first)}] = {values}[best_{n} * {width} + k];"""
    return block(text, 1)
