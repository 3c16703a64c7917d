"""Tile coding for reinforcement learning, at compiled speed.

`__init__.pyi` lists the public names. They load on first use, so that importing the package costs
only what a program needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
