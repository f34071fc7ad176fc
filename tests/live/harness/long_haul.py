"""Two routers joined by two long links, of which the first runs MACsec."""

from fabriclab.labfile.load import load_lab
from tests.live.harness.labs import bgp_router, make_lab

DELAYS_MS = {"eth1": 60, "eth2": 30}
LAB = f"""
version: 1
name: long-haul
topology: test.clab.yml
deadline: 600s
links:
  r1:eth1 r2: {{macsec: true, delay: {DELAYS_MS["eth1"]}ms}}
  r1:eth2 r2: {{delay: {DELAYS_MS["eth2"]}ms}}
probes: {{flows: 16, mtu: 9500}}
"""


def long_haul_file(folder, more=""):
    # FRR 8.4 never puts a repaired link back into a kernel nexthop group.
    settings = {"top": "no zebra nexthop kernel enable", "bgp": " neighbor FABRIC timers 1 8"}
    routers = {f"r{number}": bgp_router(number, DELAYS_MS, **settings) for number in (1, 2)}
    commands = {f"r{number}": [f"ip address add 10.{number}.0.1/24 dev lo"] for number in (1, 2)}
    make_lab(folder, [f"r1:{port} r2:{port}" for port in DELAYS_MS], routers, commands=commands)
    (folder / "lab.yml").write_text(LAB + more)
    return folder / "lab.yml"


def long_haul_lab(folder):
    return load_lab(str(long_haul_file(folder)))
