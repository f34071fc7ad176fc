"""Routers that run a pulled image, which is laid out as FRR's own Alpine images are."""

from fabriclab.analysis.frr.releases import releases, releases_text
from fabriclab.backends.images.cache import find_image
from tests.images import entry, frr_layers, running_registry
from tests.live.backends.labs import problems, router, shell, start, write_lab
from tests.live.cli import invoke


def config(own, other):
    return f"""\
interface lo
 ip address 10.0.0.{own}/32
router bgp 6500{own}
 no bgp ebgp-requires-policy
 neighbor 10.1.0.{other} remote-as external
 neighbor 10.1.0.{other} timers connect 1
 address-family ipv4 unicast
  network 10.0.0.{own}/32
"""


def test_a_router_runs_its_image_beside_one_that_runs_the_machines_frr(tmp_path, monkeypatch, other_frr):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with running_registry(tmp_path) as registry:
        image = registry.push("frr:latest", *frr_layers(other_frr), [entry("usr/share/mark", b"from the image")])
        nodes = {
            "new": router(
                "new.conf", image=image, exec=["ip addr add 10.1.0.1/24 dev eth1", "sh -c 'absent; true'", "absent"]
            ),
            "old": router("old.conf", exec=["ip addr add 10.1.0.2/24 dev eth1"]),
        }
        files = {"new.conf": config(1, 2), "old.conf": config(2, 1), "daemons": "bgpd=yes\n"}
        lab = write_lab(tmp_path, nodes, ["new:eth1 old:eth1"], files)
        (pulled,) = invoke("pull", lab)["images"]
    with start(lab) as live:
        new, old = live.recording().environment.frr
        assert (new.ran, new.choice, new.digest) == (pulled["frr"], "image", pulled["digest"])
        assert (old.choice, old.digest) == ("default", None)
        assert old.ran in shell(live, "old", "vtysh -c 'show version'")
        assert releases_text(releases(live.recording())) == (
            f"FRR {new.ran} ran on new, from {image}; FRR {old.ran} ran on old, where the lab names no release"
        )
        assert "1 packets received" in shell(live, "new", "ping -c 1 -I 10.0.0.1 10.0.0.2")
        assert shell(live, "new", "cat /usr/share/mark; touch /usr/share/new || true") == "from the image"
        assert not list(tmp_path.glob("cache/**/usr/share/new"))
        assert [each.in_script for each in problems(live, "new", "failed-exec")] == [True, False]
    assert find_image(image).digest == pulled["digest"]  # The run has left its files as they were.
    with start(lab, frr="host") as live:
        assert {(run.ran, run.choice) for run in live.recording().environment.frr} == {(old.ran, "option")}
