"""The C that turns `sums[]` into the outputs."""

import numpy as np

from tilecode_rl.exporting.c.text import Source, block, plus
from tilecode_rl.exporting.compact import Compact
from tilecode_rl.exporting.interface import FLOAT_MAX, LINEAR, NEAREST, Head, columns_of
from tilecode_rl.exporting.lookup import Lookup


def write_outputs(source: Source, model: Lookup | Compact, output: str) -> str:
    """Statements that fill the array of this name. All choices come first, since one may fail."""
    kind, written = "int32_t" if isinstance(model, Compact) else "@_real", 0
    choosing = writing = ""
    for number, (head, columns) in enumerate(columns_of(model.heads)):
        target, width = f"{output}[{plus('k', written)}]", head.values.shape[1]
        if head.kind == LINEAR:
            value = _value(source, model, number, columns)
            writing += _clipped(source, head, number, value, target, columns.start)
        else:
            choosing += block(_choose(source, head, number, columns.start, kind), 1)
            values = source.table(f"choices_{number}", head.values.astype(np.float32))
            text = f"""
                for (int32_t k = 0; k < {width}; k++)
                    {target} = {values}[best_{number} * {width} + k];"""
            writing += block(text, 1)
        written += width
    return choosing + writing


def _choose(source: Source, head: Head, number: int, first: int, kind: str) -> str:
    """Statements that set `best_N` to the number of head N's choice."""
    source.code_bytes += 64
    (count, width), best, largest = head.values.shape, f"best_{number}", f"largest_{number}"
    start = "0" if head.relative else f"sums[{first}]"
    column = f"sums[{plus('i', first - head.relative)}]"
    if head.kind == NEAREST:  # AVR's library has lrint, but no rint.
        clipped = f"{start} > {count - 1} ? {count - 1} : {start} > 0 ? {start} : 0"
        return f"int32_t {best} = (int32_t)lrint{source.f}({clipped});"
    if head.flags is None:
        return f"""
            int32_t {best} = 0;
            {kind} {largest} = {start};
            for (int32_t i = 1; i < {count}; i++)
                if ({column} > {largest}) {{
                    {largest} = {column};
                    {best} = i;
                }}"""
    source.code_bytes += 80
    flags = source.table(f"flags_{number}", head.flags)
    return f"""
        int32_t {best} = -1;
        {kind} {largest} = 0;
        for (int32_t i = 0; i < {count}; i++) {{
            {kind} sum = i ? {column} : {start};
            int allowed = 1;
            for (int32_t k = 0; mask && k < {width}; k++)
                allowed &= mask[{flags}[i * {width} + k]] != 0;
            if (allowed && ({best} < 0 || sum > {largest})) {{
                {largest} = sum;
                {best} = i;
            }}
        }}
        if ({best} < 0)
            return 1;"""


def _value(source: Source, model: Lookup | Compact, number: int, columns: slice) -> str:
    """Statements that set `value` to continuous output `k`."""
    column = f"sums[{plus('k', columns.start)}]"
    if not isinstance(model, Compact):
        return f"""
            @_real value = {column};"""
    scale = source.real_entry(f"unit_{number}", model.scale[columns], "k")
    baseline = source.real_entry(f"baseline_{number}", model.baseline[columns], "k")
    text = f"""
            float value = {baseline} + {scale} * (float){column};"""
    if model.slopes[:, columns].any():
        source.code_bytes += 56
        slopes = source.table(f"slopes_{number}", model.slopes[:, columns].T.astype(np.float32))
        text += f"""
            for (int j = 0; j < @_OBSERVATION_SIZE; j++)
                value += {slopes}[k * @_OBSERVATION_SIZE + j] * (float)places[j];"""
    return text


def _clipped(source: Source, head: Head, number: int, value: str, target: str, first: int) -> str:
    source.code_bytes += 96
    low, high = head.values.clip(-FLOAT_MAX, FLOAT_MAX)
    kind = "float" if source.f else "double"
    if head.rounded:
        value += f"""
            if (value > -1e9f && value < 1e9f)
                value = ({kind})lrint{source.f}(value);"""
    gate, (lower, higher) = "", (f"sums[{first + k}]" for k in (1, 2))
    if head.gated:
        source.code_bytes += 64
        gate = f"""
            if ({lower} > 0 || {higher} > 0)
                value = {lower} >= {higher} ? low : high;"""
    text = f"""
        for (int32_t k = 0; k < {len(low)}; k++) {{{value}
            {kind} low = {source.real_entry(f"least_{number}", low, "k")};
            {kind} high = {source.real_entry(f"most_{number}", high, "k")};{gate}
            {target} = (float)(value > high ? high : value > low ? value : low);
        }}"""
    return block(text, 1)
