"""One-line mistakes that lose real connections do not pass."""

import pytest

from tests.live.cli import fabriclab

from .blame import Blame
from .connections import FLOWS
from .mutants import SERVICES, Mutant, all_mutants
from .trials import summary, topology_of, trials, worked


@pytest.fixture(scope="module")
def keep(tmp_path_factory):
    return tmp_path_factory.mktemp("mutants")


@pytest.fixture(scope="module")
def tried(keep):
    return list(trials(all_mutants(), keep))


@pytest.fixture(scope="module")
def losing(tried):
    return [each for each in tried if each.lost]


@pytest.mark.parametrize("lab", SERVICES)
def test_the_lab_as_written_is_sound(lab, keep):
    (original,) = trials([Mutant(lab)], keep)
    assert original.run == 0, original.codes
    fabriclab("diff", keep / original.mutant.name, topology_of(original.mutant, keep))
    pairs = worked(original.mutant, keep)
    assert set(pairs.values()) == {FLOWS}
    assert {pair.split()[0] for pair in pairs} == {address for own in SERVICES[lab].values() for address in own}


def test_at_least_300_mutants_are_tried_and_each_lab_has_some_that_lose_traffic(tried, losing):
    print(summary(tried))
    assert len({tuple(each.mutant.files().items()) for each in tried if each.mutant.line}) >= 300
    assert {each.mutant.lab for each in losing} == set(SERVICES)


def test_diff_catches_every_mutant_that_loses_traffic(losing):
    assert [str(each.mutant) for each in losing if not each.diff] == []


def test_run_catches_95_percent_of_them_with_nothing_declared(losing):
    missed = [str(each.mutant) for each in losing if not each.run]
    assert len(missed) <= 0.05 * len(losing), "\n".join(missed)


def test_findings_name_the_edited_line_of_90_percent_of_the_caught_mutants(tried):
    caught = [each for each in tried if each.mutant.line and each.run]
    missed = [str(each.mutant) for each in caught if each.blame not in (Blame.NAMED, Blame.DISPUTED)]
    assert len(missed) <= 0.1 * len(caught), "\n".join(missed)


def test_no_finding_names_a_line_of_an_innocent_node(tried):
    assert {str(each.mutant): each.accused for each in tried if each.accused} == {}


def test_the_commands_give_the_same_verdicts(tried, keep):
    """On one mutant for each pair of exit statuses that occurs."""
    for trial in {(each.run, each.diff): each for each in tried if each.mutant.line}.values():
        before, after = topology_of(Mutant(trial.mutant.lab), keep), topology_of(trial.mutant, keep)
        fabriclab("run", after, status=trial.run)
        fabriclab("diff", before, after, status=trial.diff)
