"""The C at a header's edges: its checks of the observation, and the plant's units.

Checks read a float's bits. Floats of one sign are in the order of those, and a NaN's lie beyond
infinity's.
"""

import numpy as np

from tilecode_rl.envs.conversions import Affine
from tilecode_rl.exporting.c.text import Source, block
from tilecode_rl.exporting.interface import FLOAT_MAX, Domain, Interface
from tilecode_rl.model.part import Array

BITS = """
/* A float's bits. Reading them needs no FPU, and survives -ffast-math. */
static inline uint32_t @_bits(float x)
{
    uint32_t bits;
    for (unsigned i = 0; i < sizeof bits; i++)
        ((unsigned char *)&bits)[i] = ((const unsigned char *)&x)[i];
    return bits;
}
"""


def check(source: Source, domain: Domain) -> str:
    """Statements that return 1 for an observation outside the domain."""
    source.code_bytes += 56
    text = _each_outside(source, "accepted", domain.lowest, domain.highest, "return 1;")
    if domain.whole.any():
        source.code_bytes += 48
        text += f"""
            int power = (int)(size >> 23) - 127; /* A whole number has no bits below the point. */
            if ({source.entry("whole", domain.whole, "j")} && size && power < 23)
                if (power < 0 || (uint32_t)(bits << (9 + power)))
                    return 1;"""
    return block(text + "\n        }", 1)


def familiar_function(source: Source, interface: Interface) -> str:
    low, high = interface.plant_ranges
    loop = block(_each_outside(source, "familiar", low, high, "return 0;") + "\n        }", 1)
    return (
        f"\nstatic inline int @_familiar(const float *observation)\n{{\n{loop}    return 1;\n}}\n"
    )


def converted(source: Source, affine: Affine, given: str, result: str) -> str:
    """Statements that do the wrappers' work on one array of floats."""
    source.code_bytes += 140
    scale, offset, low, high = (
        source.real_entry(f"{given}_{name}", values.clip(-FLOAT_MAX, FLOAT_MAX), "j")
        for name, values in affine._asdict().items()
    )
    refusal = """
            if ((@_bits(observation[j]) & 0x7FFFFFFFu) > 0x7F800000u)
                return 1;"""
    text = f"""
        for (int j = 0; j < {len(affine.scale)}; j++) {{{refusal * (given == "observation")}
            @_real x = {offset} + {scale} * (@_real){given}[j];
            {result}[j] = (float)(x > {high} ? {high} : x > {low} ? x : {low});
        }}"""
    return block(text, 1)


def _each_outside(source: Source, name: str, low: Array, high: Array, then: str) -> str:
    """An open loop over the observation, with a statement for any number outside these limits."""
    lowest, highest = (np.abs(x).view(np.int32) * np.where(x < 0, -1, 1) for x in (low, high))
    text = """
        for (int j = 0; j < @_OBSERVATION_SIZE; j++) {
            uint32_t bits = @_bits(observation[j]);
            int32_t size = (int32_t)(bits & 0x7FFFFFFFu);"""
    most = f"(int32_t){source.entry(f'most_{name}', highest, 'j')}"
    if (lowest == -highest).all():
        return f"""{text}
            if (size > {most})
                {then}"""
    source.code_bytes += 24
    return f"""{text}
            int32_t rank = bits >> 31 ? -size : size;
            if (rank < (int32_t){source.entry(f"least_{name}", lowest, "j")} || rank > {most})
                {then}"""
