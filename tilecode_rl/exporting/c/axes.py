"""The C that places a point on an axis, as `tiling.kernel.locate` does, with only the parts needed.

The cell is clamped as an integer, so that no rounding or compiler's flag puts it out of range.
"""

import numpy as np

from tilecode_rl._numba.jit import Floats
from tilecode_rl.exporting.c.text import Source, block
from tilecode_rl.model.part import Array
from tilecode_rl.tiling.kernel import EXTEND, WRAP


def cell_type(axes: Array) -> str:
    return "int64_t" if (axes["beyond"] == EXTEND).any() else "int32_t"


def locate_function(source: Source, axes: Array, edges: Floats, input_type: str) -> str:
    """The function `@_locate`, for these AXIS records."""
    source.code_bytes += 280
    cell = cell_type(axes)
    text = f"""
        /* Return the cell that a point lies in along axis j, and write how far into it. */
        static inline {cell} @_locate(const {input_type} *point, int32_t j, @_real *fraction)
        {{
            const @_real below_one = (@_real)(sizeof(@_real) < 8 ? 1 - 6e-8L : 1 - 1e-16L);
            @_real low = {source.real_entry("low", axes["low"], "j")};
            @_real high = {source.real_entry("high", axes["high"], "j")};
            @_real tiles = {source.real_entry("tiles", axes["tiles"], "j")};
            @_real x = (@_real)point[{source.table("source", axes["source"])}[j]];"""
    parts = _in_range(source, axes), _position(source, axes, edges), _cell(source, axes)
    return "\n" + block(text + "".join(parts) + "\n        }")


def _in_range(source: Source, axes: Array) -> str:
    text = ""
    if (axes["sine"] >= 0).any():
        source.code_bytes += 64
        text += f"""
            int32_t sine = {source.entry("sine", axes["sine"], "j")};
            if (sine >= 0)
                x = atan2{source.f}((@_real)point[sine], x);"""
    if (axes["beyond"] == WRAP).any():
        source.code_bytes += 180
        text += f"""
            if ({source.entry("wraps", axes["beyond"] == WRAP, "j")} && !(x >= low && x < high)) {{
                x = fmod{source.f}(x - low, high - low);
                x = low + (x < 0 ? x + (high - low) : x);
            }}"""
    if not (axes["beyond"] == EXTEND).any():
        text += """
            x = x > high ? high : x > low ? x : low;"""
    return text


def _position(source: Source, axes: Array, edges: Floats) -> str:
    text = """
            @_real position = (x - low) / (high - low) * tiles;"""
    if axes["discrete"].any():
        source.code_bytes += 48
        text = f"""
            int discrete = {source.entry("discrete", axes["discrete"], "j")};
            @_real position = discrete ? x - low : (x - low) / (high - low) * tiles;"""
    if (axes["first_edge"] >= 0).any():
        source.code_bytes += 180
        text += f"""
            int32_t start = {source.entry("first_edge", axes["first_edge"], "j")};
            if (start >= 0) {{
                const @_real *edges = {source.table("edges", edges.astype(source.real))} + start;
                int32_t first = 0, last = (int32_t)tiles - 1;
                while (first < last) {{
                    int32_t middle = last - (last - first) / 2;
                    if (edges[middle] <= x)
                        first = middle;
                    else
                        last = middle - 1;
                }}
                position = (@_real)first + (x - edges[first]) / (edges[first + 1] - edges[first]);
            }}"""
    return text


def _cell(source: Source, axes: Array) -> str:
    if not np.any(axes["beyond"] == EXTEND):
        return """
            int32_t last = (int32_t)tiles - 1, cell = (int32_t)position;
            cell = cell > last ? last : cell > 0 ? cell : 0;
            position -= (@_real)cell;
            *fraction = position < below_one ? position : below_one;
            return cell;"""
    source.code_bytes += 160
    return f"""
            const @_real farthest = (@_real)4503599627370496.0;
            int beyond = x > high && !{source.entry("wraps", axes["beyond"] == WRAP, "j")};
            @_real top = beyond ? farthest : tiles * below_one;
            position = position > top ? top : position > -farthest ? position : -farthest;
            @_real cell = floor{source.f}(position);
            *fraction = position - cell < below_one ? position - cell : below_one;
            return (int64_t)cell;"""
