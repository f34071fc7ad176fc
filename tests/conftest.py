import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """Tests that start routers go first, so that the quick ones fill the gaps at the end of a parallel run."""
    live = Path(__file__).with_name("live")
    items.sort(key=lambda item: live not in item.path.parents)


@pytest.fixture(scope="session")
def shared():
    """Other people's labs and containerlab's schema, which the repository does not carry."""
    folder = os.environ.get("FABRICLAB_SHARED")
    if not folder:
        pytest.skip("FABRICLAB_SHARED does not name a folder with third-party labs and containerlab's schema")
    return Path(folder)
