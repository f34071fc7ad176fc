import gc
import os
import signal
from pathlib import Path

import jinja2
import pytest
from hypothesis import settings

from tests.checks.emitted_codes import EmittedCodes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A shell starts a background job with SIGINT ignored, and the commands that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.pluginmanager.register(EmittedCodes())


def pytest_collection_modifyitems(items):
    """Tests that start routers go first, so that the quick ones fill the gaps at the end of a parallel run."""
    live = Path(__file__).with_name("live")
    items.sort(key=lambda item: live not in item.path.parents)


def pytest_collection_finish():
    """Keep the cycle collector from scanning the modules and the collected tests again and again."""
    gc.freeze()
    gc.set_threshold(50_000)


class _CompiledTemplates(jinja2.BytecodeCache):
    def __init__(self):
        self._code = {}

    def load_bytecode(self, bucket):
        bucket.code = self._code.get(self._key(bucket))

    def dump_bytecode(self, bucket):
        self._code[self._key(bucket)] = bucket.code

    def _key(self, bucket):
        return type(bucket.environment), bucket.key, bucket.checksum


@pytest.fixture(scope="session", autouse=True)
def compile_templates_once():
    """Each generated lab has its own Jinja environment, and compiling the templates is most of a small lab's cost."""
    cache, create = _CompiledTemplates(), jinja2.Environment.__init__

    def create_with_cache(environment, *arguments, **options):
        create(environment, *arguments, **{"bytecode_cache": cache, **options})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(jinja2.Environment, "__init__", create_with_cache)
        yield


@pytest.fixture(scope="session")
def shared():
    """Other people's labs and containerlab's schema, which the repository does not carry."""
    folder = os.environ.get("FABRICLAB_SHARED")
    if not folder:
        pytest.skip("FABRICLAB_SHARED does not name a folder with third-party labs and containerlab's schema")
    return Path(folder)
