"""Cycles of lossless buffers on real routers: a ring, and the backup paths of generated fabrics."""

import json

from tests.live.cli import checks_of, document, findings_of

RING = range(1, 5)


def ring(folder):
    """Four routers, each with a rack and a static route to its next neighbour for all the other racks."""
    (folder / "daemons").write_text("zebra=yes\n")
    for number in RING:
        before = (number - 2) % 4 + 1
        (folder / f"r{number}.conf").write_text(
            f"interface eth1\n ip address 10.0.{number}.0/31\ninterface eth2\n ip address 10.0.{before}.1/31\n"
            f"interface lo\n ip address 10.1.{number}.1/24\n"
            + "".join(f"ip route 10.1.{other}.0/24 10.0.{number}.1\n" for other in RING if other != number)
        )
    nodes = {f"r{n}": {"binds": [f"r{n}.conf:/etc/frr/frr.conf", "daemons:/etc/frr/daemons"]} for n in RING}
    links = [{"endpoints": [f"r{n}:eth1", f"r{n % 4 + 1}:eth2"]} for n in RING]
    topology = {"defaults": {"kind": "linux", "image": "frrouting/frr"}, "nodes": nodes, "links": links}
    (folder / "ring.clab.yml").write_text(json.dumps({"name": "ring", "topology": topology}))
    (lab := folder / "lab.yml").write_text("version: 1\nname: ring\ntopology: ring.clab.yml\nlossless: {}\n")
    return lab


def test_a_clockwise_ring_fails_with_a_deadlock_and_no_loop(tmp_path):
    (baseline,) = document("run", ring(tmp_path), status=1)["scenarios"]
    checks = checks_of(baseline)
    assert checks["loops"]["status"] == checks["black-holes"]["status"] == "passed"
    (finding,) = (each for each in findings_of(baseline) if each["severity"] != "warning")
    assert (finding["code"], finding["path"]) == ("pfc-deadlock", ["r1", "r2", "r3", "r4", "r1"])
    assert "r1:eth1 > r2:eth2" in finding["message"] and "r1's static route for 10.1.2.0/24" in finding["cause"]
    cited = [(each["file"].rpartition("/")[2], each["text"].split()[:2]) for each in finding["locations"]]
    assert cited == [(f"r{number}.conf", ["ip", "route"]) for number in RING]
