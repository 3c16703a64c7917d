"""The C that finds a distilled policy's sums, with integers alone."""

import numpy as np

from tilecode_rl.exporting.c.text import Source, block
from tilecode_rl.exporting.compact import MULTIPLIER, TOP, FixedPoint
from tilecode_rl.exporting.packing import is_continuous
from tilecode_rl.model.model import Model


def compact_sums(source: Source, model: Model) -> tuple[str, str]:
    """Helper functions, and statements that leave `places[]` and `sums[]` filled."""
    (axes,), (table,), n_columns = model.stages, model.tables, model.n_columns
    assert isinstance(axes, FixedPoint)
    grid, totals = table.tilings, "totals" if is_continuous(model) else "sums"
    n_tilings, n_terms = grid.axis.shape
    source.code_bytes += 212
    value = "@_wrapped(observation[j], j)" if axes.period.any() else "observation[j]"
    places = f"""
        uint16_t places[{len(axes.low) + len(axes.mix)}];
        for (int j = 0; j < @_OBSERVATION_SIZE; j++) {{
            /* The input times a power of two, from its mantissa and its exponent. */
            uint32_t bits = @_bits({value});
            int power = (int)(bits >> 23 & 255) + {source.entry("exponent", axes.exponent, "j")};
            int shift = 158 - power;
            uint32_t size = shift > 31 ? 0 : (bits << 8 | 0x80000000u) >> (shift < 2 ? 2 : shift);
            int32_t place = bits >> 31 ? -(int32_t)size : (int32_t)size;
            int32_t top = {source.entry("top", axes.top, "j")};
            place -= (int32_t){source.entry("low", axes.low, "j")};
            places[j] = (uint16_t)(place < 0 ? 0 : place > top ? top : place);
        }}"""
    sums = f"""
        int32_t {totals}[{n_columns}];
        for (int k = 0; k < {n_columns}; k++)
            {totals}[k] = 0;
        for (unsigned t = 0; t < {n_tilings}; t++) {{
            uint32_t hash = (uint32_t)t << 16;
            for (unsigned i = t * {n_terms}; i < t * {n_terms} + {n_terms}; i++) {{
                uint32_t place = places[{source.entry("axis", grid.axis, "i")}];
                uint32_t offset = {source.entry("offset", grid.offset, "i")};
                hash += (place * {source.entry("fineness", grid.scale, "i")} + (offset << 8)) >> 16;
                hash *= 0x{MULTIPLIER:X}u;
            }}
            uint32_t row = (hash >> 16) * {grid.n_rows}u >> 16;
            for (unsigned k = 0; k < {n_columns}; k++)
                {totals}[k] += {source.table("weights", table.weights)}[row * {n_columns} + k];
        }}"""
    if is_continuous(model):
        source.code_bytes += 24
        unit, baseline = (
            source.real_entry(x, getattr(table, x), "k") for x in ("scale", "baseline")
        )
        sums += f"""
        float sums[{n_columns}];
        for (int k = 0; k < {n_columns}; k++)
            sums[k] = {baseline} + {unit} * (float)totals[k];"""
    else:
        source.sum_type = "int32_t"
    helpers = _wrapped(source, axes) if axes.period.any() else ""
    return helpers, block(places, 1) + _mixed(source, axes) + block(sums, 1)


def _mixed(source: Source, axes: FixedPoint) -> str:
    if not len(axes.mix):
        return ""
    source.code_bytes += 64
    mix = source.table("mix", axes.mix)
    text = f"""
        for (int m = 0; m < {len(axes.mix)}; m++) {{
            int32_t total = (int32_t){source.entry("mix_bias", axes.bias, "m")};
            for (int j = 0; j < @_OBSERVATION_SIZE; j++)
                total += (int32_t)places[j] * {mix}[m * @_OBSERVATION_SIZE + j];
            total = total < 0 ? 0 : total >> {source.entry("shift", axes.shift, "m")};
            places[@_OBSERVATION_SIZE + m] = (uint16_t)(total > {TOP} ? {TOP} : total);
        }}"""
    return block(text, 1)


def _wrapped(source: Source, axes: FixedPoint) -> str:
    source.code_bytes += 112
    low = source.table("wrap_low", axes.wrap_low.astype(np.float32))
    period = source.table("period", axes.period.astype(np.float32))
    text = f"""
        static inline float @_wrapped(float x, int j)
        {{
            float low = {low}[j], period = {period}[j];
            if (!(period > 0) || (x >= low && x < low + period))
                return x;
            x = fmodf(x - low, period);
            return low + (x < 0 ? x + period : x);
        }}"""
    return "\n" + block(text)
