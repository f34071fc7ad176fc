"""How much more time everything is allowed in a guest kernel, where each system call and page fault is emulated."""

import os

VARIABLE, IN_A_GUEST = "FABRICLAB_SLOWDOWN", 10
SLOWDOWN = int(os.environ.get(VARIABLE, "1"))
"""The factor for time limits and polling periods. A guest's processes get it from their environment."""
