"""Class labels: numbering them, and saving them with no pickle."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray
from sklearn.utils.multiclass import type_of_target, unique_labels

from tilecode_rl._numba.jit import Ints
from tilecode_rl.estimators.table import Parts
from tilecode_rl.model.heads.head import Choice
from tilecode_rl.model.model import WHOLE_FLOATS
from tilecode_rl.storage import Saved

Labels = NDArray[Any]


def number_labels(y: Labels, known: Labels | None, declared: Any = None) -> tuple[Labels, Ints]:
    """Return the classes, and each label's number among them.

    `known` are a fitted model's classes, and `declared` those passed to `partial_fit`.
    """
    try:
        present = np.unique(y)
    except TypeError as error:
        raise ValueError("y mixes kinds of label, or lacks some. Use one kind.") from error
    if (kind := type_of_target(present)) not in ("binary", "multiclass"):
        raise ValueError(
            f"Unknown label type: {kind}. Labels are strings or whole numbers; "
            "for a continuous target, use CMACRegressor."
        )
    classes = present if known is None else known
    if declared is not None:
        classes = np.unique(declared)
        if known is not None and classes.tolist() != known.tolist():
            raise ValueError(
                f"classes is {classes.tolist()}, but the model has {known.tolist()}. "
                "Leave classes out after the first call, or start again with fit."
            )
    if unknown := set(present.tolist()) - set(classes.tolist()):
        raise ValueError(
            f"y holds the unknown class(es) {sorted(unknown)}; the model has {classes.tolist()}. "
            "Pass every class as classes= in the first call of partial_fit."
        )
    classes = classes if known is None else known
    return classes, np.searchsorted(classes, y)


def all_classes(each: list[Labels]) -> Labels:
    """The union of several models' classes. Mixing strings with numbers is a ValueError."""
    unique_labels(*each)
    return np.unique(np.concatenate(each))


def class_outputs(head: type[Choice], classes: Labels) -> dict[str, Any]:
    """A model's output space and heads. They give the classes, or where floats cannot, numbers."""
    fit = all(isinstance(c, int | float) and abs(c) <= WHOLE_FLOATS for c in classes.tolist())
    values = classes.astype(np.float64) if fit else np.arange(float(len(classes)))
    return {
        "output_space": Box(-WHOLE_FLOATS, WHOLE_FLOATS, (), np.int64),
        "heads": [head(0, values)],
    }


def classes_to_saved(classes: Labels) -> Parts:
    """NumPy would pickle an array of objects, so their values go into the header."""
    if classes.dtype.hasobject:
        return {"classes": classes}, {}
    return {}, {"classes": classes}


def classes_from_saved(saved: Saved) -> Labels:
    listed = saved.header.get("classes")
    classes = saved.arrays["classes"] if listed is None else np.array(listed, dtype=object)
    if classes.ndim != 1 or not len(classes) or not np.array_equal(np.unique(classes), classes):
        raise ValueError("its classes are not a sorted list of distinct labels")
    return classes
