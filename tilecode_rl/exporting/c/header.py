"""A model as one C99 header: its comment, its check of the inputs, and its heads."""

import hashlib
import math

import numpy as np

from tilecode_rl.exporting.c.compact import compact_sums
from tilecode_rl.exporting.c.heads import write_outputs
from tilecode_rl.exporting.c.lookup import lookup_sums
from tilecode_rl.exporting.c.text import Source, block, identifier, inert
from tilecode_rl.exporting.compact import Compact
from tilecode_rl.exporting.interface import Array, Domain, Interface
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


def _signatures(interface: Interface) -> list[str]:
    verb, output = ("act", "action") if interface.acts else ("predict", "prediction")
    masked = "int @_act_masked(const float *observation, const uint8_t *mask, float *action)"
    plain = f"int @_{verb}(const float *observation, float *{output})"
    return [masked, plain] if interface.mask_size else [plain]


def _comment(interface: Interface, name: str) -> str:
    lines = [
        f"{inert(interface.title)}, written by tilecode-rl.",
        "",
        *(f"    {each.replace('@', name)};" for each in reversed(_signatures(interface))),
        "",
        "It returns 0. For an observation that the model refuses, such as one with a NaN, it",
        "returns 1 and writes nothing. It keeps no state.",
    ]
    if interface.mask_size:
        lines += [f"mask holds {interface.mask_size} flags, non-zero for the allowed actions."]
    names = [f"observation[{j}]: {inert(each)}" for j, each in enumerate(interface.input_names)]
    labels = [] if interface.labels is None else interface.labels[:_LISTED].tolist()
    classes = [f"prediction {number}: {inert(label)}" for number, label in enumerate(labels)]
    lines += [line for part in (names[:_LISTED], classes) if part for line in ("", *part)]
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */\n"


def _translate(model: Lookup | Compact) -> tuple[Source, str]:
    """The tables, and the functions."""
    interface, source = model.interface, Source(single=isinstance(model, Compact) or model.single)
    check = _check(source, interface.domain)
    if isinstance(model, Compact):
        helpers, body = compact_sums(source, model)
    else:
        helpers, body = lookup_sums(source, model)
    body += write_outputs(source, model, "action" if interface.acts else "prediction")
    bodies = [f"{check}{body}    return 0;", "    return @_act_masked(observation, 0, action);"]
    pairs = zip(_signatures(interface), bodies, strict=False)
    return source, _BITS + helpers + "".join(
        f"\nstatic inline {a}\n{{\n{b}\n}}\n" for a, b in pairs
    )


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
