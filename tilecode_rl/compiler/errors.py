"""Places in the user's source, and the error for what compiled code cannot do."""

import ast
from typing import Any, NamedTuple


class Location(NamedTuple):
    """A construct in the user's source."""

    file: str
    line: int
    node: Any

    def __str__(self) -> str:
        if self.node is None:
            return f"{self.file}, line {self.line}"
        construct = ast.unparse(self.node).partition("\n")[0]
        return f"`{construct[:100]}` ({self.file}, line {self.line})"


class LimitError(Exception):
    """Raised in translated code, and never caught there, where it cannot do what Python would."""

    def __init__(self, reason: str, hint: Any = None) -> None:
        super().__init__(reason)
        self.hint = hint  # With this, another attempt could.
