import pytest

pytest.register_assert_rewrite("tests.live.harness.labs")
