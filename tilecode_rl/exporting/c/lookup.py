"""The C that adds up a model's rows.

A clone has a table for each level. Their axes, tilings, terms and rows follow one another.
"""

from collections.abc import Sequence

import numpy as np

from tilecode_rl.exporting.c.axes import cell_type, locate_function
from tilecode_rl.exporting.c.text import Source, block
from tilecode_rl.exporting.interface import Array
from tilecode_rl.exporting.lookup import MIX, MODULAR, Lookup, Table

_SCRAMBLE = """
/* SplitMix64's finaliser. */
static inline uint64_t @_scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}
"""
_NEEDS_DOUBLE = """
/* A 32-bit double, such as AVR's, would find other tiles. Export with max_bytes instead. */
typedef char @_needs_a_64_bit_double[sizeof(double) >= 8 ? 1 : -1];
"""


def lookup_sums(source: Source, model: Lookup) -> tuple[str, str]:
    """Helper functions, and statements that leave `@_real sums[]` filled."""
    tables, input_type = model.tables, "float" if model.matrix is None else "@_real"
    axes = np.concatenate([table.coder.grid.axes for table in tables])
    helpers = f"\ntypedef {'float' if model.single else 'double'} @_real;\n"
    helpers += "" if model.float_suffices else _NEEDS_DOUBLE
    helpers += _SCRAMBLE * any((table.tilings["hashing"] == MIX).any() for table in tables)
    # Only clones have several tables, and they have no uneven edges.
    helpers += locate_function(source, axes, tables[0].coder.grid.edges, input_type)
    helpers += _add_function(source, tables, axes)
    return helpers, _inputs(source, model) + _levels(source, model, axes)


def _inputs(source: Source, model: Lookup) -> str:
    if model.centre is None or model.matrix is None:
        return block("const float *point = observation;", 1)
    source.code_bytes += 120
    width, count = model.matrix.shape
    centred = f"((@_real)observation[j] - {source.real_entry('centre', model.centre, 'j')})"
    if width == count and np.array_equal(model.matrix, np.diag(model.matrix.diagonal())):
        text = f"""
        @_real point[{count}];
        for (int32_t j = 0; j < {count}; j++)
            point[j] = {centred} * {source.real_entry("gain", model.matrix.diagonal(), "j")};"""
        return block(text, 1)
    matrix = source.table("matrix", model.matrix.astype(source.real))
    text = f"""
        @_real point[{count}];
        for (int32_t k = 0; k < {count}; k++) {{
            point[k] = 0;
            for (int32_t j = 0; j < {width}; j++)
                point[k] += {centred} * {matrix}[j * {count} + k];
        }}"""
    return block(text, 1)


def _levels(source: Source, model: Lookup, axes: Array) -> str:
    source.code_bytes += 200
    tables = model.tables
    n_axes, n_columns = len(axes) // len(tables), len(tables[0].scale)
    column = f"level * {n_columns} + k"
    scale = source.real_entry("scale", [table.scale for table in tables], column)
    baseline = source.real_entry("baseline", [table.baseline for table in tables], column)
    add = "@_add(level, cells, fractions, {}sums, &found)"
    text = f"""
        @_real sums[{n_columns}];
        int32_t found = 0;
        for (int32_t level = 0; level < {len(tables)}; level++) {{
            {cell_type(axes)} cells[{n_axes}];
            @_real fractions[{n_axes}];
            for (int32_t j = 0; j < {n_axes}; j++)
                cells[j] = @_locate(point, level * {n_axes} + j, &fractions[j]);"""
    if tables[0].linear:
        source.code_bytes += 64
        text += f"""
            @_real total = {add.format("1, ")};
            if (total < (@_real)1e-12) /* The point is on every tile's corner. */
                total = {add.format("0, ")};"""
    else:
        text += f"""
            {"@_real total = " * tables[0].averaged}{add.format("")};"""
    mean = "(sums[k] / total)" if tables[0].averaged else "sums[k]"
    least = source.entry("least_found", [table.least_found for table in tables], "level")
    text += f"""
            for (int32_t k = 0; k < {n_columns}; k++)
                sums[k] = {baseline} + {scale} * {mean};
            if (found >= {least})
                break;
        }}"""
    if model.fallback is not None:
        source.code_bytes += 40
        text += f"""
        if (found < {tables[-1].least_found})
            for (int32_t k = 0; k < {n_columns}; k++)
                sums[k] = {source.real_entry("fallback", model.fallback, "k")};"""
    return block(text, 1)


def _add_function(source: Source, tables: Sequence[Table], axes: Array) -> str:
    source.code_bytes += 300
    linear = tables[0].linear
    n_axes, n_columns = len(axes) // len(tables), len(tables[0].scale)
    tilings = np.concatenate([table.tilings for table in tables])
    terms = np.concatenate([table.terms for table in tables])
    first_tiling = source.table("first_tiling", _starts([len(table.tilings) for table in tables]))
    counts = np.concatenate([np.diff(table.tilings["stop"], prepend=0) for table in tables])
    first_term = source.table("first_term", _starts(counts))
    address = "uint64_t" if _needs_64_bits(tables) else "uint32_t"
    origin = source.entry("origin", tilings["origin"].view(np.uint64), "t")
    text = f"""
        /* Sum one table's active rows, and count them. Return the sum of the tiles' strengths. */
        static inline @_real @_add(int32_t level, const {cell_type(axes)} *cells,
            const @_real *fractions, {"int linear, " * linear}@_real *sums, int32_t *found)
        {{
            @_real total = 0;
            int32_t stop = (int32_t){first_tiling}[level + 1];
            for (int32_t k = 0; k < {n_columns}; k++)
                sums[k] = 0;
            *found = 0;
            for (int32_t t = (int32_t){first_tiling}[level]; t < stop; t++) {{
                {address} address = {origin};
                {"@_real distance = 0;" if linear else "const @_real strength = 1;"}
                for (uint32_t i = {first_term}[t]; i < {first_term}[t + 1]; i++) {{
                    int32_t j = (int32_t){source.entry("axis", terms["axis"], "i")};
                    @_real threshold = {source.real_entry("threshold", terms["threshold"], "i")};
                    {cell_type(axes)} cell = cells[j] + (fractions[j] >= threshold);"""
    if (axes["period"] > 0).any():
        source.code_bytes += 24
        period = source.entry("period", axes["period"].clip(0), f"level * {n_axes} + j")
        text += f"""
                    if (cell == (int32_t){period})
                        cell = 0;"""
    stride = source.entry("stride", terms["stride"].view(np.uint64), "i")
    text += f"""
                    address += ({address})cell * {stride};"""
    if linear:
        source.code_bytes += 180
        text += f"""
                    @_real off = fabs{source.f}(fractions[j] - threshold) - (@_real)0.5;
                    distance += {source.real_entry("reach", terms["reach"], "i")} * off * off;
                }}
                @_real strength = !linear ? 1 : distance < 1 ? 1 - sqrt{source.f}(distance) : 0;"""
    else:
        text += """
                }"""
    text += _hashed(source, tilings)
    weights, row = _row(source, tables)
    text += f"""
                total += strength;{row}
                for (int32_t k = 0; k < {n_columns}; k++)
                    sums[k] += strength * (@_real){weights}[row * {n_columns} + (uint32_t)k];
                ++*found;
            }}
            return total;
        }}"""
    return "\n" + block(text)


def _hashed(source: Source, tilings: Array) -> str:
    kinds = tilings["hashing"]
    if not kinds.any():
        return ""
    source.code_bytes += 200
    hashed = tilings[kinds > 0][0]  # It stands in for the others, so that no size is 0.
    start = source.entry("start", tilings["start"], "t")
    size = source.entry("size", np.where(kinds, tilings["size"], hashed["size"]), "t")
    cell = f"((@_scramble(address) >> 32) * {size} >> 32)"
    if hashed["hashing"] == MODULAR:
        cell = f"address % {size}"
    return f"""
                if ({source.entry("hashed", kinds > 0, "t")})
                    address = {start} + {cell};"""


def _row(source: Source, tables: Sequence[Table]) -> tuple[str, str]:
    """The table of weights, and statements that set `row` or skip the tiling."""
    listed = [table.addresses.view(np.uint64) for table in tables if table.addresses is not None]
    if not listed:
        row = """
                uint32_t row = (uint32_t)address;"""
        return source.table("weights", tables[0].weights), row
    source.code_bytes += 100
    orders = [np.argsort(each) for each in listed]
    weights = np.concatenate([t.weights[order] for t, order in zip(tables, orders, strict=True)])
    addresses = source.table("addresses", np.concatenate([np.sort(each) for each in listed]))
    first = source.table("first_row", _starts([len(each) for each in listed]))
    row = f"""
                uint32_t row = {first}[level];
                for (uint32_t count = {first}[level + 1] - row; count > 1; count -= count / 2)
                    row += {addresses}[row + count / 2] <= address ? count / 2 : 0;
                if ({addresses}[row] != address)
                    continue;"""
    return source.table("weights", weights), row


def _starts(counts: Sequence[int] | Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts)])


def _needs_64_bits(tables: Sequence[Table]) -> bool:
    for table in tables:
        cells = table.coder.grid.axes["tiles"][table.terms["axis"]]
        spans = np.abs(table.terms["stride"] * cells)
        firsts = np.concatenate([[0], table.tilings["stop"][:-1]])
        largest = np.add.reduceat(spans, firsts) + np.abs(table.tilings["origin"].astype(float))
        if largest.max() >= 2**32 or (table.tilings["hashing"] == MIX).any():
            return True
    return False
