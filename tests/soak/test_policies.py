"""Many generated policies, on each FRR: the configs must predict what happens to every route."""

import pytest

from tests.live.cases import record
from tests.live.verdicts.generated_policies import write_lab
from tests.live.verdicts.predictions import compare


@pytest.mark.parametrize("seed", range(2, 8))
def test_generated_policies_do_what_is_predicted(frr, tmp_path, seed):
    outcomes, wrong = compare(record(write_lab(tmp_path, seed, sessions=40), frr))
    assert wrong == []
    assert min(outcomes["permitted"], outcomes["denied"]) > 200 > outcomes["unknown"]
