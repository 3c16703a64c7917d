"""A model as one C99 header: its comment, its functions, and the mark that it is export's own."""

import hashlib
import re

from tilecode_rl.exporting.c.functions import functions, signatures
from tilecode_rl.exporting.c.text import identifier, inert
from tilecode_rl.exporting.interface import Interface
from tilecode_rl.model.model import Model

_LISTED = 64  # The comment names at most this many classes.
_WRITTEN = re.compile(
    rb"/\* .*, written by tilecode-rl\.\n(?: \*.*\n)+#ifndef \w+_H_(\w{8})\n(?:#.*\n|\n)+"
    rb"(?s:(.*))\n#endif\n"
)


def header_bytes(model: Model, interface: Interface) -> int:
    """The flash that acting takes in tables and code, apart from the C library's arithmetic."""
    return functions(model, interface)[1]


def write_header(model: Model, interface: Interface, stem: str) -> bytes:
    """The header for a file of this name."""
    name = identifier(stem)
    code = functions(model, interface)[0].replace("@", name)
    # Two models of one name must clash, and not hide each other.
    guard = f"{name.upper()}_H_{_digest(code.encode())}"
    return (
        f"{_comment(model, interface, name)}#ifndef {guard}\n#define {guard}\n\n"
        "#include <math.h>\n#include <stdint.h>\n\n"
        f"#define {name}_OBSERVATION_SIZE {model.width}\n"
        f"#define {name}_{interface.output.upper()}_SIZE {model.n_outputs}\n\n{code}\n#endif\n"
    ).encode()


def is_our_header(data: bytes) -> bool:
    """Whether `write_header` wrote this, and nobody has changed its code since."""
    found = _WRITTEN.fullmatch(data.replace(b"\r\n", b"\n"))
    return found is not None and found[1].decode() == _digest(found[2])


def _digest(code: bytes) -> str:
    return hashlib.sha256(code).hexdigest()[:8].upper()


def _comment(model: Model, interface: Interface, name: str) -> str:
    declared = [*signatures(model, interface), "void @_reset(@_state *state)"]
    declared.append("int @_familiar(const float *observation)")
    memory = f"Keep one {name}_state for each plant, and reset it as each episode starts."
    lines = [
        f"{inert(interface.title)}, written by tilecode-rl.",
        "",
        *(f"    {each.replace('@', name)};" for each in declared),
        "",
        f"A step returns 0, and writes the {interface.output}. For an observation that the model",
        "refuses, such as one with a NaN, it returns 1 and changes nothing.",
        memory if model.state_size else "This model has no memory, so it ignores the state.",
        f"{name}_familiar gives 0 outside the ranges below, which training met.",
        *(inert(note, 2000) for note in interface.wrapper_notes()),
    ]
    if model.uses_action_masks:
        lines += [
            f"mask holds {model.mask_size} flags, non-zero for the allowed actions.",
            "Call a function that takes no mask only where every action is allowed.",
        ]
    lines.append("")
    ranges = zip(model.signal_names[0], interface.plant_ranges.T, strict=True)
    for j, (own, (low, high)) in enumerate(ranges):
        lines += [f"observation[{j}]: {inert(own)}", f"    from {low:.7g} to {high:.7g}"]
    lines += [f"action[{k}]: {inert(own)}" for k, own in enumerate(model.action_names or ())]
    if interface.labels is not None:
        labels = enumerate(interface.labels[:_LISTED].tolist())
        lines += ["", *(f"prediction {number}: {inert(label)}" for number, label in labels)]
    return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */\n"
