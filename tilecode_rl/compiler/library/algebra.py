"""Linear algebra. NumPy's own may differ in the last bits, as its libraries do."""

import math
from typing import Any

import numpy as np

from tilecode_rl.compiler.library.python import unknown
from tilecode_rl.compiler.library.shapes import flat
from tilecode_rl.compiler.operations.registry import implements

ARRAY = np.ndarray


implements(np.outer)(lambda a, b: flat(a)[:, None] * flat(b))
implements(np.trace, ARRAY.trace)(lambda a: np.sum(np.diagonal(a)))


def _inner(a: Any, b: Any) -> Any:
    """OpenBLAS adds up float32 products in float64."""
    start = np.float64(0.0) if a.dtype.kind == "f" or b.dtype.kind == "f" else 0
    return sum((x * y for x, y in zip(a, b, strict=True)), start)


@implements(np.dot, np.matmul, ARRAY.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if a.ndim > 2 or b.ndim > 2:
        return unknown("products of more than two dimensions are not modelled")
    if a.shape[-1] != b.shape[0]:
        raise ValueError("shapes are not aligned")
    rows, columns = a.reshape(-1, len(b)), b.reshape(len(b), -1).T
    result = np.zeros((len(rows), len(columns)), np.result_type(a.dtype, b.dtype))
    for i, row in enumerate(rows):
        for j, column in enumerate(columns):
            result[i, j] = _inner(row, column)
    return result.reshape((*a.shape[:-1], *b.shape[1:]))[()]


@implements(np.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.shape == b.shape == (2,):
        return np.asarray(a[0] * b[1] - a[1] * b[0])
    if not a.shape == b.shape == (3,):
        return unknown("this cross product is not modelled")
    return np.array([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))])


def _inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if np.issubdtype(a.dtype, np.floating) else a.astype(float)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Any:
    x = _inexact(x)
    if axis is None and not keepdims and (ord is None or (ord == 2 and x.ndim == 1)):
        return np.sqrt(x.dtype.type(_inner(flat(x), flat(x))))
    if ord is None or (ord == 2 and (x.ndim == 1 or axis is not None)):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if (x.ndim > 1 and axis is None) or ord not in (1, math.inf):
        return unknown("this norm is not modelled")
    return (np.sum if ord == 1 else np.max)(np.abs(x), axis, keepdims=keepdims)


@implements(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """Gaussian elimination with partial pivoting, as LAPACK does it."""
    kind = np.result_type(_inexact(a).dtype, _inexact(b).dtype)
    a, x = np.array(a, float), np.array(b, float)
    n = len(a)
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            pivot = i if abs(a[i, k]) > abs(a[pivot, k]) else pivot
        a[k], a[pivot] = a[pivot].copy(), a[k].copy()
        x[k], x[pivot] = x[pivot].copy(), x[k].copy()
        if a[k, k] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for i in range(k + 1, n):
            factor = a[i, k] / a[k, k]
            a[i] -= factor * a[k]
            x[i] -= factor * x[k]
    for k in range(n - 1, -1, -1):
        for i in range(k + 1, n):
            x[k] -= a[k, i] * x[i]
        x[k] /= a[k, k]
    return x.astype(kind)


implements(np.linalg.inv)(lambda a: np.linalg.solve(a, np.eye(len(a), dtype=_inexact(a).dtype)))
