"""Plants as engineers write them, each with the controller that they would use.

They have physical units, open bounds, and rewards far from 1. A controller sees only what an agent
sees. The plants in `held_out` took no part in tuning the library.
"""

from plants.held_out import HELD_OUT
from plants.process import PROCESS
from plants.varied import VARIED

PLANTS = PROCESS | VARIED | HELD_OUT
