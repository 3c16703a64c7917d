import ctypes
import shutil
import subprocess

import numpy as np
import pytest

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror"]


class Compiled:
    """Headers built into one library. It checks them as C++ too."""

    def __init__(self, paths):
        if not (shutil.which("gcc") and shutil.which("g++")):
            pytest.skip("needs gcc and g++")
        folder, lines = paths[0].parent, []
        for number, path in enumerate(paths):
            name = path.read_text("utf-8").split("int ", 1)[1].split("(")[0]
            lines += [
                f'#include "{path}"',
                f"void run_{number}(long n, long d, long k, const float *x, float *y, int *status)",
                f"{{ for (long i = 0; i < n; i++) status[i] = {name}(x + i * d, y + i * k); }}",
            ]
        self.source = folder / f"{len(list(folder.iterdir()))}.c"
        self.source.write_text("\n".join(lines) + "\n", "utf-8")
        library = self.source.with_suffix(".so")
        # Undefined behaviour, such as an index past a table's end, stops the test.
        checks = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]
        self.build("gcc", "-std=c99", *checks, "-shared", "-fPIC", "-o", library, "-lm")
        self.build("g++", "-std=c++11", "-fsyntax-only")
        self.paths, self.library = list(paths), ctypes.CDLL(str(library))

    def build(self, compiler, *flags):
        done = subprocess.run([compiler, *STRICT, self.source, *flags], capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[:3000]

    def run(self, path, points, width=1):
        """The outputs, NaN where none was written, and the statuses."""
        points = np.ascontiguousarray(points, np.float32)
        outputs = np.full((len(points), width), np.nan, np.float32)
        statuses = np.zeros(len(points), np.intc)
        sizes = map(ctypes.c_long, (*points.shape, width))
        arrays = (ctypes.c_void_p(array.ctypes.data) for array in (points, outputs, statuses))
        getattr(self.library, f"run_{self.paths.index(path)}")(*sizes, *arrays)
        return outputs, statuses


@pytest.fixture(scope="session")
def compiled():
    return Compiled


@pytest.fixture(scope="session")
def run_onnx():
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4

    def open_graph(path):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}
        session = runtime.InferenceSession(str(path), options)
        return lambda x, **more: session.run(None, {"observation": np.float32(x), **more})[0]

    return open_graph
