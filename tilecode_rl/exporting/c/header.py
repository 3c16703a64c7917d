"""A model as one C99 header: its comment, its check of the inputs, and its heads."""

import hashlib
import math

import numpy as np

from tilecode_rl.exporting.c.compact import compact_sums
from tilecode_rl.exporting.c.lookup import lookup_sums
from tilecode_rl.exporting.c.text import Source, block, identifier, inert, plus
from tilecode_rl.exporting.compact import Compact
from tilecode_rl.exporting.interface import (
    FLOAT_MAX,
    LINEAR,
    NEAREST,
    Array,
    Domain,
    Head,
    Interface,
    columns_of,
)
from tilecode_rl.exporting.lookup import Lookup

_LISTED = 64  # The comment names at most this many inputs, and as many classes.

_BITS = """
/* A float's bits. Reading them needs no FPU, and survives -ffast-math. */
static inline uint32_t @_bits(float x)
{
    uint32_t bits;
    for (unsigned i = 0; i < sizeof bits; i++)
        ((unsigned char *)&bits)[i] = ((const unsigned char *)&x)[i];
    return bits;
}
"""


def header_bytes(model: Lookup | Compact) -> int:
    """The flash that the tables and the code take, apart from the C library's arithmetic."""
    return _translate(model)[0].nbytes


def write_header(model: Lookup | Compact, stem: str) -> bytes:
    """The header for a file of this name."""
    (source, functions), name, interface = _translate(model), identifier(stem), model.interface
    code = f"{source.declarations()}{functions}".replace("@", name)
    # Two models of one name must clash, and not hide each other.
    guard = f"{name.upper()}_H_{hashlib.sha256(code.encode()).hexdigest()[:8].upper()}"
    output = "ACTION" if interface.acts else "PREDICTION"
    return (
        f"{_comment(interface, name)}#ifndef {guard}\n#define {guard}\n\n"
        "#include <math.h>\n#include <stdint.h>\n\n"
        f"#define {name}_OBSERVATION_SIZE {len(interface.domain.whole)}\n"
        f"#define {name}_{output}_SIZE {math.prod(interface.shape)}\n\n{code}\n#endif\n"
    ).encode()


def _signature(interface: Interface) -> str:
    verb, output = ("act", "action") if interface.acts else ("predict", "prediction")
    return f"int @_{verb}(const float *observation, float *{output})"


def _comment(interface: Interface, name: str) -> str:
    lines = [
        f"{inert(interface.title)}, written by tilecode-rl.",
        "",
        f"    {_signature(interface).replace('@', name)};",
        "",
        "It returns 0. For an observation that the model refuses, such as one with a NaN, it",
        "returns 1 and writes nothing. It keeps no state.",
    ]
    names = [f"observation[{j}]: {inert(each)}" for j, each in enumerate(interface.input_names)]
    labels = [] if interface.labels is None else interface.labels[:_LISTED]
    classes = [f"prediction {number}: {inert(label)}" for number, label in enumerate(labels)]
    lines += [line for part in (names[:_LISTED], classes) if part for line in ("", *part)]
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */\n"


def _translate(model: Lookup | Compact) -> tuple[Source, str]:
    """The tables, and the functions."""
    interface, source = model.interface, Source(single=isinstance(model, Compact) or model.single)
    check = _check(source, interface.domain)
    if isinstance(model, Compact):
        kind, (helpers, body) = "int32_t", compact_sums(source, model)
    else:
        kind, (helpers, body) = "@_real", lookup_sums(source, model)
    output, written = "action" if interface.acts else "prediction", 0
    for number, (head, columns) in enumerate(columns_of(model.heads)):
        target, value = f"{output}[{plus('k', written)}]", f"sums[{plus('k', columns.start)}]"
        if head.kind == LINEAR and isinstance(model, Compact):
            scale = source.real_entry(f"unit_{number}", model.scale[columns], "k")
            baseline = source.real_entry(f"baseline_{number}", model.baseline[columns], "k")
            value = f"{baseline} + {scale} * (float){value}"
        if head.kind == LINEAR:
            body += _clipped(source, head, number, value, target)
        else:
            body += _chosen(source, head, number, columns.start, kind, target)
        written += head.values.shape[1]
    start = f"static inline {_signature(interface)}\n{{\n"
    return source, f"{_BITS}{helpers}\n{start}{check}{body}    return 0;\n}}\n"


def _check(source: Source, domain: Domain) -> str:
    """Floats of one sign are in the order of their bits, and a NaN's lie beyond infinity's."""
    lowest, highest = _ranks(domain.lowest), _ranks(domain.highest)
    source.code_bytes += 56
    text = """
        for (int j = 0; j < @_OBSERVATION_SIZE; j++) {
            uint32_t bits = @_bits(observation[j]);
            int32_t size = (int32_t)(bits & 0x7FFFFFFFu);"""
    if (lowest == -highest).all():
        text += f"""
            if (size > (int32_t){source.entry("highest", highest, "j")})
                return 1;"""
    else:
        source.code_bytes += 24
        text += f"""
            int32_t rank = bits >> 31 ? -size : size;
            if (rank < (int32_t){source.entry("lowest", lowest, "j")})
                return 1;
            if (rank > (int32_t){source.entry("highest", highest, "j")})
                return 1;"""
    if domain.whole.any():
        source.code_bytes += 48
        text += f"""
            int power = (int)(size >> 23) - 127; /* A whole number has no bits below the point. */
            if ({source.entry("whole", domain.whole, "j")} && size && power < 23)
                if (power < 0 || (uint32_t)(bits << (9 + power)))
                    return 1;"""
    return block(text + "\n        }", 1)


def _ranks(values: Array) -> Array:
    return np.abs(values).view(np.int32) * np.where(values < 0, -1, 1)


def _chosen(source: Source, head: Head, number: int, first: int, kind: str, target: str) -> str:
    count, width = head.values.shape
    source.code_bytes += 64
    if head.kind == NEAREST:
        choice = f"""
            {kind} number = rint{source.f}(sums[{first}]);
            int32_t best = number > {count - 1} ? {count - 1} : number > 0 ? (int32_t)number : 0;"""
    else:
        column = f"sums[{plus('i', first - head.relative)}]"
        choice = f"""
            int32_t best = 0;
            {kind} largest = {0 if head.relative else f"sums[{first}]"};
            for (int32_t i = 1; i < {count}; i++)
                if ({column} > largest) {{
                    largest = {column};
                    best = i;
                }}"""
    values = source.table(f"choices_{number}", head.values.astype(np.float32))
    text = f"""
        {{{choice}
            for (int k = 0; k < {width}; k++)
                {target} = {values}[best * {width} + k];
        }}"""
    return block(text, 1)


def _clipped(source: Source, head: Head, number: int, value: str, target: str) -> str:
    low, high = head.values.clip(-FLOAT_MAX, FLOAT_MAX)
    kind = "float" if source.f else "double"
    source.code_bytes += 96
    text = f"""
        for (int32_t k = 0; k < {head.n_columns}; k++) {{
            {kind} low = {source.real_entry(f"least_{number}", low, "k")};
            {kind} high = {source.real_entry(f"most_{number}", high, "k")};
            {kind} value = {f"rint{source.f}({value})" if head.rounded else value};
            {target} = (float)(value > high ? high : value > low ? value : low);
        }}"""
    return block(text, 1)
