"""The names in `isolated` are endpoints or tenants."""

import pytest

from fabriclab.labfile.load import generate_files, load_lab
from tests.labfile.labs import HEAD, TOPOLOGY, refusal, sample_files, write

VRFS = "vrf red\nexit-vrf\nrouter bgp 65001 vrf blue\n"


def load(folder, body, config=VRFS, command="true"):
    topology = TOPOLOGY.replace("- ip addr add 10.1.0.10/24 dev eth1", f"- {command}")
    write(folder, sample_files(topology) | {"leaf1.conf": config, "lab.yml": HEAD + body})
    return load_lab(str(folder / "lab.yml"))


@pytest.mark.parametrize(
    ("entry", "pairs", "groups"),
    [
        ("[h1, leaf1, leaf2]", (("h1", "leaf1"), ("h1", "leaf2"), ("leaf1", "leaf2")), ()),
        ("[h1, leaf1@red]", (("h1", "leaf1@red"),), ()),
        ("[red, blue, default]", (), (("red", "blue", ""),)),
        ("[h1, blue]", (), (("h1", "blue"),)),
        ("[10.9.0.0/24, 'FD00:9::/64']", (), (("10.9.0.0/24", "fd00:9::/64"),)),
        ("{tenants: [red, blue]}", (), (("red", "blue"),)),
        ("{tenants: all}", (), (("*",),)),
    ],
)
def test_an_entry_is_read_and_written_back(tmp_path, entry, pairs, groups):
    intent = load(tmp_path, f"isolated: [{entry}]\n").intent
    assert (intent.isolated, intent.isolated_tenants) == (pairs, groups)
    write(tmp_path / "again", generate_files(str(tmp_path / "lab.yml")))
    again = load_lab(str(tmp_path / "again")).intent
    assert (again.isolated, again.isolated_tenants) == (pairs, groups)


@pytest.mark.parametrize(
    ("entry", "phrase"),
    [
        ("[red, bleu]", "no endpoint or tenant is called 'bleu'; did you mean 'blue'?"),
        ("[red, laef1]", "did you mean 'leaf1'?"),
        ("[h1, leaf1@rd]", "no endpoint or tenant is called 'leaf1@rd'"),
        ("{tenants: [red, Blue]}", "no tenant is called 'Blue'; did you mean 'blue'?"),
        ("{tenants: every}", "all"),
        ("{tenant: all}", "tenants"),
        ("[red, red]", "named twice"),
        ("[red]", "at least 2"),
    ],
)
def test_a_mistake_is_refused_at_its_line(tmp_path, entry, phrase):
    error = refusal(load, tmp_path, f"isolated:\n  - {entry}\n")
    assert phrase in str(error)
    assert error.location.line == 5


@pytest.mark.parametrize(
    "command", ["ip link add name green mtu 9000 type vrf table 7", "ip link add $t type vrf table 7"]
)
def test_a_command_may_make_the_vrf(tmp_path, command):
    assert load(tmp_path, "isolated: [[red, green]]\n", command=command).intent.isolated_tenants == (("red", "green"),)


def test_endpoints_name_tenants_of_their_own(tmp_path):
    body = "endpoints:\n  a: {node: leaf1, prefixes: [10.1.0.0/24], vrf: red, tenant: acme}\nisolated: [[acme, blue]]\n"
    intent = load(tmp_path, body).intent
    assert [(each.vrf, each.tenant) for each in intent.endpoints] == [("red", "acme")]
    assert intent.isolated_tenants == (("acme", "blue"),)
