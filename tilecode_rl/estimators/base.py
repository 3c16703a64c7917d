"""What the three estimators share: validation, their tilings, and saving."""

import contextlib
import copy
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from tilecode_rl._numba.jit import Floats
from tilecode_rl.estimators.locks import lock_of
from tilecode_rl.estimators.table import Parts, SparseTable
from tilecode_rl.estimators.tilings import Fineness, choose_coder
from tilecode_rl.model.model import Model
from tilecode_rl.storage import PathLike, Saved, write_model
from tilecode_rl.tiling.coder import CODER_OPTIONS, TileCoder

_MUCH_CLIPPED = 0.1
_MOSTLY_UNVISITED = 0.9
_ENOUGH_TO_JUDGE = 20  # rows


class TileEstimator(BaseEstimator):
    """A scikit-learn estimator whose model is a table of visited tiles.

    Threads may share one: predictions run side by side, and take turns with learning.
    """

    _TABLE: ClassVar[type[SparseTable]]
    _FINENESS: ClassVar[Fineness]
    _table: Any

    @property
    def table_(self) -> SparseTable:
        """The visited tiles and their weights."""
        check_is_fitted(self)
        return self._table

    @property
    def coder_(self) -> TileCoder:
        """The tilings, with every setting resolved."""
        return self.table_.coder

    @property
    def n_visited_(self) -> int:
        """How many tiles the training data have visited."""
        return self.table_.n_visited

    @property
    def nbytes_(self) -> int:
        """The table's memory, with its room to grow."""
        return self.table_.nbytes

    @property
    def model(self) -> Model:
        """A copy of what it predicts, as data. A class that is not a small number is numbered."""
        with lock_of(self).reading():
            low, high = self.coder_.low, self.coder_.high
            return Model(
                Box(-np.inf, np.inf, low.shape, np.float64),
                names=getattr(self, "feature_names_in_", None),
                familiar=np.array([low, high]),
                **self._model_parts(),
            )

    def visited(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Whether each row meets a visited tile. One that does not gets the default answer."""
        with lock_of(self).reading():
            return self.table_.read(self._rows(X))[1] > 0

    def save(self, path: PathLike) -> None:
        """Write the model to `path`, with no pickle. `tilecode_rl.load` opens it."""
        with lock_of(self).reading():
            header, arrays = self.table_.to_saved("table")
            names = getattr(self, "feature_names_in_", None)
            header |= {"params": self.get_params(), "feature_names": names}
            own_header, own_arrays = self._own_parts(header["params"])
            header = _plain(header | own_header)
            kind = next(c.__name__ for c in type(self).__mro__ if "_restore_own" in vars(c))
            write_model(path, Saved(kind, header, arrays | own_arrays))

    @classmethod
    def _restore(cls, saved: Saved) -> Self:
        model = cls(**saved.header["params"])
        model._table = cls._TABLE.from_saved(saved, "table")
        model.n_features_in_ = len(model.coder_.low)
        if (names := saved.header["feature_names"]) is not None:
            if len(names) != model.n_features_in_ or not all(isinstance(n, str) for n in names):
                raise ValueError("its feature names do not fit its tilings")
            model.feature_names_in_ = np.array(names, dtype=object)
        model._restore_own(saved)
        return model

    def _model_parts(self) -> dict[str, Any]:
        """The output space, heads, tables and any fallback of its `model`."""
        raise NotImplementedError

    def _own_parts(self, params: dict[str, Any]) -> Parts:
        """What a subclass adds to the file. It may rewrite `params` that JSON cannot hold."""
        raise NotImplementedError

    def _restore_own(self, saved: Saved) -> None:
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        """A copy, since another thread may go on learning while it is being pickled."""
        with lock_of(self).reading():
            state = super().__getstate__()
            learned = (name for name in state if name.endswith("_") or name == "_table")
            return state | {name: copy.copy(state[name]) for name in learned}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_table")

    @contextlib.contextmanager
    def _all_or_nothing(self, *, afresh: bool = False) -> Iterator[None]:
        """Learn alone, and after an error put back the attributes that `validate_data` has set."""
        with lock_of(self).writing():
            before = self.__dict__.copy()
            if afresh:
                self.__dict__.pop("_table", None)
            try:
                yield
            except BaseException:
                self.__dict__ = before
                raise

    def _samples(self, X: Any, y: Any, *, reset: bool, **checks: Any) -> tuple[Floats, Any]:
        return validate_data(self, X, y, reset=reset, dtype=np.float64, order="C", **checks)

    def _rows(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64, order="C")

    def _new_coder(self, points: Floats, size: float) -> TileCoder:
        params = self.get_params()
        options = {name: params[name] for name in (*CODER_OPTIONS, "bounds") if name in params}
        return choose_coder(points, size, self._FINENESS, **options)

    def _warn_if_clipped(self, points: Floats) -> None:
        share = self._table.count_clipped(points) / len(points)
        if share > _MUCH_CLIPPED:
            warnings.warn(
                f"{share:.0%} of these rows lie outside the bounds, and are clipped into the edge "
                "tiles. Start again with bounds=(low, high) that cover all the data.",
                stacklevel=4,
            )

    def _read(self, X: Any) -> tuple[Floats, NDArray[np.bool_]]:
        """Each row's sums, and whether it met a visited tile."""
        sums, counts = self.table_.read(self._rows(X))
        visited = counts > 0
        if len(visited) >= _ENOUGH_TO_JUDGE and (share := 1 - visited.mean()) > _MOSTLY_UNVISITED:
            warnings.warn(
                f"{share:.0%} of these rows meet no visited tile, and get the default answer; "
                "visited(X) says which. Use fewer tiles, or groups of a few features.",
                stacklevel=3,
            )
        return sums, visited


def _plain(value: Any) -> Any:
    """A setting in JSON's terms. A generator has none, and is saved as `None`."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if hasattr(value, "tolist"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | range | set):
        return [_plain(entry) for entry in value]
    return None if isinstance(value, np.random.RandomState) else value
