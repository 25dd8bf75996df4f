"""How hard the random tests try. `make test` uses 1, and `make test-long` more.

A test multiplies its seeds or examples by EFFORT. `make test-long` runs every file that imports it.
"""

import os

EFFORT = int(os.getenv("TEST_EFFORT", "1"))
