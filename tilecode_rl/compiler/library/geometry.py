"""pygame's Rect and Vector2, as plain classes with the same fields."""

import math
from typing import Any

import pygame

from tilecode_rl.compiler.library.python import unknown
from tilecode_rl.compiler.operations.registry import stands_in

# Each of a Rect's names for a coordinate: the axis, and how many half-lengths along it.
_EDGES = {"left": ("x", 0), "centerx": ("x", 1), "right": ("x", 2)}
_EDGES |= {"top": ("y", 0), "centery": ("y", 1), "bottom": ("y", 2)}
_PAIRS = {f"{y}{x}": (x, y) for y in ("top", "bottom") for x in ("left", "right")}
_PAIRS |= {f"mid{x}": (x, "centery") for x in ("left", "right")}
_PAIRS |= {f"mid{y}": ("centerx", y) for y in ("top", "bottom")}
_PAIRS |= {"center": ("centerx", "centery"), "size": ("w", "h")}
_LENGTHS = {"x": "w", "y": "h", "width": "w", "height": "h"}


_probe: Any = pygame.Rect(0, 0, 0, 0)
_probe.x = 0.6
_ROUNDS = _probe.x == 1  # pygame rounds a float that is assigned, and pygame-ce truncates it.


def _whole(x: Any) -> Any:
    return int(float(x) + math.copysign(0.5, x)) if _ROUNDS and not isinstance(x, int) else int(x)


def _numbers(arguments: Any) -> Any:
    """pygame takes numbers one by one, in pairs, or all in one sequence."""
    return tuple(
        x for each in arguments for x in (_numbers(each) if hasattr(each, "__len__") else (each,))
    )


@stands_in(pygame.Rect)
class Rect:
    def __init__(self, *arguments: Any) -> None:
        self.x, self.y, self.w, self.h = map(int, _numbers(arguments))

    def __getattr__(self, name: str) -> Any:
        if name in _PAIRS:
            return tuple(getattr(self, each) for each in _PAIRS[name])
        if name in _EDGES:
            return getattr(self, _EDGES[name][0]) + self._inset(*_EDGES[name])
        if name in _LENGTHS:
            return getattr(self, _LENGTHS[name])
        return unknown(f"Rect.{name} is not modelled")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _PAIRS:
            for each, number in zip(_PAIRS[name], value, strict=True):
                setattr(self, each, number)
        elif name in _EDGES:
            setattr(self, _EDGES[name][0], _whole(value) - self._inset(*_EDGES[name]))
        else:
            object.__setattr__(self, _LENGTHS[name] if len(name) > 1 else name, _whole(value))

    def _inset(self, axis: str, halves: int) -> Any:
        return int(getattr(self, _LENGTHS[axis]) * halves / 2) if halves else 0

    def __len__(self) -> int:
        return 4

    def __iter__(self) -> Any:
        return self.x, self.y, self.w, self.h

    def __getitem__(self, k: Any) -> Any:
        return tuple(self)[k]

    def __bool__(self) -> bool:
        return self.w != 0 and self.h != 0

    def __eq__(self, other: Any) -> Any:
        return other is not None and tuple(self) == tuple(other)

    def copy(self) -> Any:
        return Rect(self)

    def move_ip(self, *by: Any) -> None:
        dx, dy = _numbers(by)
        self.topleft = self.x + int(dx), self.y + int(dy)

    def move(self, *by: Any) -> Any:
        moved = Rect(self)
        moved.move_ip(*by)
        return moved

    def inflate(self, *by: Any) -> Any:
        dx, dy = map(int, _numbers(by))
        return Rect(self.x - int(dx / 2), self.y - int(dy / 2), self.w + dx, self.h + dy)

    def collidepoint(self, *point: Any) -> Any:
        x, y = map(int, _numbers(point))
        return self.x <= x < self.right and self.y <= y < self.bottom

    def colliderect(self, *other: Any) -> Any:
        def overlap(a: Any, length: Any, b: Any, other: Any) -> Any:
            return min(a, a + length) < max(b, b + other) and max(a, a + length) > min(b, b + other)

        that = Rect(*other)
        across = overlap(self.x, self.w, that.x, that.w)
        down = overlap(self.y, self.h, that.y, that.h)
        return bool(self) and bool(that) and across and down

    def collidelist(self, others: Any) -> Any:
        return next((k for k, other in enumerate(others) if self.colliderect(other)), -1)

    def __contains__(self, other: Any) -> Any:
        return self.contains(other) if hasattr(other, "__len__") else int(other) in tuple(self)

    def contains(self, *other: Any) -> Any:
        that = Rect(*other)
        starts_inside = self.x <= that.x < self.right and self.y <= that.y < self.bottom
        return starts_inside and that.right <= self.right and that.bottom <= self.bottom


@stands_in(pygame.Vector2)
class Vector2:
    def __init__(self, *arguments: Any) -> None:
        numbers: tuple[Any, ...] = _numbers(arguments) or (0,)
        self.x, self.y = numbers * 2 if len(numbers) == 1 else numbers

    update = __init__

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, float(value))

    def __getattr__(self, name: str) -> Any:
        return unknown(f"Vector2.{name} is not modelled")

    def __len__(self) -> int:
        return 2

    def __iter__(self) -> Any:
        return self.x, self.y

    def __getitem__(self, k: Any) -> Any:
        return (self.x, self.y)[k]

    def __bool__(self) -> bool:
        return self.x != 0 or self.y != 0

    def __eq__(self, other: Any) -> Any:
        return other is not None and all(abs(part) < 1e-6 for part in self - other)

    def __add__(self, other: Any) -> Any:
        return Vector2(self.x + float(other[0]), self.y + float(other[1]))

    def __sub__(self, other: Any) -> Any:
        return Vector2(self.x - float(other[0]), self.y - float(other[1]))

    def __mul__(self, by: Any) -> Any:
        if hasattr(by, "__len__"):
            return self.dot(by)
        return Vector2(self.x * float(by), self.y * float(by))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, by: Any) -> Any:
        return self * (1 / float(by))

    def __neg__(self) -> Any:
        return self * -1

    def __iadd__(self, other: Any) -> Any:
        self.update(self + other)
        return self

    def __isub__(self, other: Any) -> Any:
        return self.__iadd__(-Vector2(other))

    def __imul__(self, by: Any) -> Any:
        self.update(self * float(by))
        return self

    def __itruediv__(self, by: Any) -> Any:
        return self.__imul__(1 / float(by))

    def copy(self) -> Any:
        return Vector2(self)

    def dot(self, other: Any) -> Any:
        return self.x * float(other[0]) + self.y * float(other[1])

    def length_squared(self) -> Any:
        return self.dot(self)

    def length(self) -> Any:
        return math.sqrt(self.dot(self))

    magnitude = length

    def distance_to(self, other: Any) -> Any:
        return (self - other).length()

    def normalize(self) -> Any:
        if (length := self.length()) == 0:
            raise ValueError("Can't normalize Vector of length zero")
        return Vector2(self.x / length, self.y / length)

    def scale_to_length(self, length: Any) -> None:
        self.update(self * (length / self.length()))

    def angle_to(self, other: Any) -> Any:
        return math.degrees(math.atan2(other[1], other[0]) - math.atan2(self.y, self.x))

    def rotate(self, degrees: Any) -> Any:
        angle = float(degrees) * math.pi / 180 % (2 * math.pi)
        cos, sin = math.cos(angle), math.sin(angle)
        if (angle + 1e-6) % (math.pi / 2) < 2e-6:  # pygame turns right angles exactly.
            cos, sin = round(cos), round(sin)
        return Vector2(cos * self.x - sin * self.y, sin * self.x + cos * self.y)
