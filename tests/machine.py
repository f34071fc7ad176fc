"""What a test needs from the machine."""

import os

import pytest


def require(present, what):
    """Skip without it, except in CI, where a missing tool must not look like a pass."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"needs {what}")
