"""The C that adds up a model's rows.

A clone has a table for each level. Their axes, tilings, terms and rows follow one another.
"""

from collections.abc import Sequence

import numpy as np

from tilecode_rl.exporting.c.axes import cell_type, locate_function
from tilecode_rl.exporting.c.text import Source, block
from tilecode_rl.model.model import Model
from tilecode_rl.model.part import Array
from tilecode_rl.model.table import Table
from tilecode_rl.model.terms import MIX, MODULAR

_SCRAMBLE = """
/* SplitMix64's finaliser. */
static inline uint64_t @_scramble(uint64_t bits)
{
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9u;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBu;
    return bits ^ bits >> 31;
}
"""


def table_sums(source: Source, model: Model, inputs: str) -> tuple[str, str]:
    """Helper functions, and statements that leave `@_real sums[]` filled."""
    tables = model.tables
    if not tables:
        return "", block(f"@_real sums[{model.n_columns}] = {{0}};", 1)
    kinds = {(t.kernel, t.averaged, len(t.grid.axes), t.grid.edges.tobytes()) for t in tables}
    if len(kinds) > 1 or (len(tables) > 1 and any(table.addresses is None for table in tables)):
        raise ValueError("In a header, several tables must be sparse, and alike but for width.")
    axes = np.concatenate([table.grid.axes for table in tables])
    helpers = _SCRAMBLE * any((table.records[0]["hashing"] == MIX).any() for table in tables)
    input_type = "@_real" if model.stages else "float"
    helpers += locate_function(source, axes, tables[0].grid.edges, input_type)
    return helpers + _add_function(source, tables, axes), _levels(source, model, axes, inputs)


def _levels(source: Source, model: Model, axes: Array, inputs: str) -> str:
    source.code_bytes += 100
    tables, count, first = model.tables, model.n_columns, model.tables[0]
    n_axes, level = len(axes) // len(tables), "level" if len(tables) > 1 else "0"
    add = f"@_add({level}, cells, fractions, {{}}sums, &found)"
    text = f"""
        {cell_type(axes)} cells[{n_axes}];
        @_real fractions[{n_axes}];
        for (int32_t j = 0; j < {n_axes}; j++)
            cells[j] = @_locate({inputs}, {_of_level(tables, n_axes, "j")}, &fractions[j]);"""
    if first.kernel == "linear":
        source.code_bytes += 64
        text += f"""
        @_real total = {add.format("1, ")};
        if (total < (@_real)1e-12) /* The point is on every tile's corner. */
            total = {add.format("0, ")};"""
    else:
        text += f"""
        {"@_real total = " * first.averaged}{add.format("")};"""
    scales, baselines = np.array([[t.scale, t.baseline] for t in tables]).swapaxes(0, 1)
    if first.averaged or baselines.any() or (scales != 1).any():
        source.code_bytes += 60
        mean = "(sums[k] / total)" if first.averaged else "sums[k]"
        scale = source.real_entry("scale", scales, _of_level(tables, count, "k"))
        baseline = source.real_entry("baseline", baselines, _of_level(tables, count, "k"))
        text += f"""
        for (int32_t k = 0; k < {count}; k++)
            sums[k] = {baseline} + {scale} * {mean};"""
    text = block(text, 1 + (len(tables) > 1))
    if len(tables) > 1:
        source.code_bytes += 60
        least = source.entry("least_found", [table.least_found for table in tables], "level")
        text = f"    for (int32_t level = 0; level < {len(tables)}; level++) {{\n{text}"
        text += f"        if (found >= {least})\n            break;\n    }}\n"
    if model.fallback is not None:
        source.code_bytes += 40
        otherwise = f"""
        if (found < {tables[-1].least_found})
            for (int32_t k = 0; k < {count}; k++)
                sums[k] = {source.real_entry("fallback", model.fallback, "k")};"""
        text += block(otherwise, 1)
    return block(f"@_real sums[{count}];\nint32_t found = 0;", 1) + text


def _of_level(tables: Sequence[Table], size: int, index: str) -> str:
    return f"level * {size} + {index}" if len(tables) > 1 else index


def _add_function(source: Source, tables: Sequence[Table], axes: Array) -> str:
    source.code_bytes += 260
    linear, count = tables[0].kernel == "linear", tables[0].weights.shape[1]
    axis = _of_level(tables, len(axes) // len(tables), "j")
    tilings, terms = map(np.concatenate, zip(*(table.records for table in tables), strict=True))
    first_tiling = source.table("first_tiling", _starts([table.n_active for table in tables]))
    counts = np.concatenate([np.diff(table.records[0]["stop"], prepend=0) for table in tables])
    first_term = source.table("first_term", _starts(counts))
    address = "uint64_t" if any(map(_needs_64_bits, tables)) else "uint32_t"
    wrapping = ""
    if (axes["period"] > 0).any():
        source.code_bytes += 24
        wrapping = f"""
                    if (cell == (int32_t){source.entry("period", axes["period"].clip(0), axis)})
                        cell = 0;"""
    origin = source.entry("origin", tilings["origin"].view(np.uint64), "t")
    stride = source.entry("stride", terms["stride"].view(np.uint64), "i")
    before, each, after = _strength(source, tables[0].kernel, terms, axes, axis)
    weights, row = _row(source, tables)
    text = f"""
        /* Sum one table's active rows, and count them. Return the sum of the tiles' strengths. */
        static inline @_real @_add(int32_t level, const {cell_type(axes)} *cells,
            const @_real *fractions, {"int linear, " * linear}@_real *sums, int32_t *found)
        {{
            @_real total = 0;
            int32_t stop = (int32_t){first_tiling}[level + 1];
            for (int32_t k = 0; k < {count}; k++)
                sums[k] = 0;
            *found = 0;
            for (int32_t t = (int32_t){first_tiling}[level]; t < stop; t++) {{
                {address} address = {origin};
                {before}
                for (uint32_t i = {first_term}[t]; i < {first_term}[t + 1]; i++) {{
                    int32_t j = (int32_t){source.entry("axis", terms["axis"], "i")};
                    @_real threshold = {source.real_entry("threshold", terms["threshold"], "i")};
                    {cell_type(axes)} cell = cells[j] + (fractions[j] >= threshold);{wrapping}
                    address += ({address})cell * {stride};{each}
                }}{after}{_hashed(source, tilings)}
                total += strength;{row}
                for (int32_t k = 0; k < {count}; k++)
                    sums[k] += strength * (@_real){weights}[row * {count} + (uint32_t)k];
                ++*found;
            }}
            return total;
        }}"""
    return "\n" + block(text)


def _strength(source: Source, kernel: str, terms: Array, axes: Array, axis: str) -> tuple[str, ...]:
    """Statements that set a tile's `strength`: before its terms, for each one, and after them."""
    if kernel == "step":
        return "const @_real strength = 1;", "", ""
    source.code_bytes += 180
    each = f"""
                    @_real off = fabs{source.f}(fractions[j] - threshold) - (@_real)0.5;"""
    if kernel == "linear":
        each += f"""
                    distance += {source.real_entry("reach", terms["reach"], "i")} * off * off;"""
        after = f"""
                @_real strength = !linear ? 1 : distance < 1 ? 1 - sqrt{source.f}(distance) : 0;"""
        return "@_real distance = 0;", each, after
    each += f"""
                    @_real inside = (@_real)cells[j] + fractions[j]; /* from the nearer bound */
                    @_real left = {source.real_entry("tiles", axes["tiles"], axis)} - inside;
                    @_real hat = 1 - 2 * fabs{source.f}(off);
                    inside = left < inside ? left : inside;
                    strength *= 2 * inside < 1 ? 2 * inside * hat : hat;"""
    return "@_real strength = 1;", each, ""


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


def _needs_64_bits(table: Table) -> bool:
    tilings, terms = table.records
    spans = np.abs(terms["stride"] * table.grid.axes["tiles"][terms["axis"]])
    firsts = np.concatenate([[0], tilings["stop"][:-1]])
    largest = np.add.reduceat(spans, firsts) + np.abs(tilings["origin"].astype(float))
    return bool(largest.max() >= 2**32 or (tilings["hashing"] == MIX).any())
