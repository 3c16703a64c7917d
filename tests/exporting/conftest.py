import ctypes
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"]
RUN = """
void run_#(long n, long d, long k, const float *x, float *y, int *status, int *familiar)
{
    NAME_state state;
    NAME_reset(&state);
    for (long i = 0; i < n; i++) {
        status[i] = NAME_step(&state, x + i * d, y + i * k);
        familiar[i] = NAME_familiar(x + i * d);
    }
}"""


class Compiled:
    """Headers built into one library. It checks them as C++ too."""

    def __init__(self, paths, *flags):
        if not (shutil.which("gcc") and shutil.which("g++")):
            pytest.skip("needs gcc and g++")
        folder, lines = paths[0].parent, []
        for number, path in enumerate(paths):
            name = re.search(r"void (\w+)_reset", path.read_text("utf-8"))[1]
            lines += [f'#include "{path}"', RUN.replace("NAME", name).replace("#", str(number))]
        self.source = folder / f"{len(list(folder.iterdir()))}.c"
        self.source.write_text("\n".join(lines) + "\n", "utf-8")
        library = self.source.with_suffix(".so")
        # Undefined behaviour, such as an index past a table's end, stops the test.
        checks = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
        self.build("gcc", "-std=c99", *checks, *flags, "-shared", "-fPIC", "-o", library, "-lm")
        self.build("g++", "-std=c++11", "-fsyntax-only")
        self.paths, self.library = list(paths), ctypes.CDLL(str(library))

    def build(self, compiler, *flags):
        done = subprocess.run([compiler, *STRICT, self.source, *flags], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[:3000]

    def run(self, path, points, width=1):
        """One episode's outputs, NaN where none was written, and its statuses."""
        points = np.ascontiguousarray(points, np.float32)
        outputs = np.full((len(points), width), np.nan, np.float32)
        statuses, self.familiar = np.zeros((2, len(points)), np.intc)
        sizes = map(ctypes.c_long, (*points.shape, width))
        arrays = (
            ctypes.c_void_p(x.ctypes.data) for x in (points, outputs, statuses, self.familiar)
        )
        getattr(self.library, f"run_{self.paths.index(path)}")(*sizes, *arrays)
        return outputs, statuses


@pytest.fixture(scope="session")
def compiled():
    return Compiled


@pytest.fixture
def run_onnx(capfd):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 2

    def open_graph(path):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}
        capfd.readouterr()  # An earlier graph's refusals are logged too.
        session = runtime.InferenceSession(str(path), options)
        assert capfd.readouterr().err == ""

        def run(x, **more):
            outputs = session.run(None, {"observation": np.float32(x), **more})
            return outputs if len(outputs) > 1 else outputs[0]

        run.facts = {each.key: json.loads(each.value) for each in model.metadata_props}
        return run

    return open_graph
