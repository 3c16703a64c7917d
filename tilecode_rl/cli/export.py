"""tilecode-rl export"""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from tilecode_rl.cli.flags import EnvFlag, JsonFlag, ModelArgument, flag
from tilecode_rl.cli.output import asides, score, show
from tilecode_rl.cli.values import read_count
from tilecode_rl.progress import say


def export(
    model: ModelArgument,
    out: Annotated[Path, flag("FILE", "A C header (.h), or an ONNX graph (.onnx).")],
    max_bytes: Annotated[str | None, flag("N", "Shrink the model to this size.")] = None,
    env: EnvFlag = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a file that export did not write.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write a saved model as C or ONNX, to run without Python."""
    limit = read_count("--max-bytes", max_bytes)

    from tilecode_rl.exporting.export import export as write
    from tilecode_rl.runs.loading import load, open_env

    with asides(as_json), contextlib.ExitStack() as stack:
        loaded = load(model)
        real = stack.enter_context(open_env(env)) if env else None
        if limit:
            say(f"Fitting the model into {limit:,} bytes.")
        report = write(loaded, out, max_bytes=limit, env=real, overwrite=overwrite)
    before, after = report.returns_before, report.returns_after
    result = {
        "out": report.path,
        "bytes": report.nbytes,
        "method": report.method,
        "agreement": report.agreement,
        "worst_gap": report.worst_gap,
        "notes": report.notes,
        "before": None if before is None else score(before),
        "after": None if after is None else score(after),
    }
    show(result, str(report), as_json=as_json)
