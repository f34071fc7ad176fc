"""A small sound fabric, written as a user would write it, into which a test edits one mistake."""

import json
from dataclasses import dataclass

import yaml
from typer.testing import CliRunner

from fabriclab.cli.app import app
from tests.live.cli import findings_of

ROUTER = """\
frr defaults datacenter
hostname {name}
ipv6 forwarding
{interfaces}router bgp {asn}
 bgp router-id {loopback}
 bgp bestpath as-path multipath-relax
 neighbor FABRIC peer-group
 neighbor FABRIC remote-as external
{neighbors} address-family ipv4 unicast
{ipv4} exit-address-family
 address-family ipv6 unicast
  neighbor FABRIC activate
{ipv6} exit-address-family
exit
"""


class Fabric:
    """Dual stack, with spines that share an ASN.

    leafN has 10.N.0.1/24 and fd00:N::1/64 on `rack`, where hN is .10, and reaches spineM on ethM. With `loopbacks`,
    leafN also originates 10.255.0.N, and spineM 10.255.1.M.
    """

    def __init__(self, leaves=2, spines=2, hosts=True, loopbacks=False):
        self.configs, self.daemons, self.nodes, self.links, self.lab_file = {}, {}, {}, [], {}
        self._loopbacks = loopbacks
        for n in range(1, leaves + 1):
            self._router(f"leaf{n}", 65200 + n, f"10.255.0.{n}", spines, rack=n)
            self.links += [{"endpoints": [f"leaf{n}:eth{m}", f"spine{m}:eth{n}"]} for m in range(1, spines + 1)]
            if hosts:
                self._host(n)
            else:
                self.links.append({"type": "dummy", "endpoint": {"node": f"leaf{n}", "interface": "rack"}})
        for m in range(1, spines + 1):
            self._router(f"spine{m}", 65100, f"10.255.1.{m}", leaves)

    def edit(self, node, old, new):
        """In a router's frr.conf, or else in a host's exec lines, of which an emptied one is dropped."""
        if node in self.configs:
            assert old in self.configs[node]
            self.configs[node] = self.configs[node].replace(old, new)
        else:
            lines = self.nodes[node]["exec"]
            assert any(old in line for line in lines)
            self.nodes[node]["exec"] = [*filter(None, (line.replace(old, new) for line in lines))]
        return self

    def add(self, node, *lines):
        """To the end of a router's frr.conf."""
        self.configs[node] += "".join(f"{line}\n" for line in lines)
        return self

    def exec(self, node, *lines):
        self.nodes[node].setdefault("exec", []).extend(lines)
        return self

    def declare(self, **keys):
        """In a lab file."""
        self.lab_file |= keys
        return self

    def write(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, config in self.configs.items():
            (folder / f"{name}.conf").write_text(config)
            (folder / f"{name}.daemons").write_text(self.daemons[name])
        topology = {"defaults": {"kind": "linux"}, "nodes": self.nodes, "links": self.links}
        (folder / "fabric.clab.yml").write_text(yaml.safe_dump({"name": "fabric", "topology": topology}))
        if self.lab_file:
            lab_file = {"version": 1, "name": "fabric", "topology": "fabric.clab.yml", **self.lab_file}
            (folder / "lab.yml").write_text(yaml.safe_dump(lab_file))
        return folder

    def run(self, folder, *options):
        return verdict_of("run", self.write(folder), *options)

    def _router(self, name, asn, loopback, ports, rack=None):
        interfaces = ipv4 = ipv6 = ""
        if self._loopbacks:
            interfaces, ipv4 = f"interface lo\n ip address {loopback}/32\nexit\n", f"  network {loopback}/32\n"
        if rack:
            interfaces += f"interface rack\n ip address 10.{rack}.0.1/24\n ipv6 address fd00:{rack}::1/64\nexit\n"
            ipv4, ipv6 = f"{ipv4}  network 10.{rack}.0.0/24\n", f"  network fd00:{rack}::/64\n"
        neighbors = "".join(f" neighbor eth{port} interface peer-group FABRIC\n" for port in range(1, ports + 1))
        self.configs[name] = ROUTER.format(
            name=name, asn=asn, loopback=loopback, interfaces=interfaces, neighbors=neighbors, ipv4=ipv4, ipv6=ipv6
        )
        self.daemons[name] = "bgpd=yes\n"
        self.nodes[name] = {"binds": [f"{name}.conf:/etc/frr/frr.conf", f"{name}.daemons:/etc/frr/daemons"]}

    def _host(self, n):
        self.nodes[f"h{n}"] = {"image": "alpine:3"}
        self.links.append({"endpoints": [f"leaf{n}:rack", f"h{n}:eth1"]})
        self.exec(
            f"h{n}",
            f"ip addr add 10.{n}.0.10/24 dev eth1",
            f"ip addr add fd00:{n}::10/64 dev eth1",
            f"ip route replace default via 10.{n}.0.1",
            f"ip -6 route replace default via fd00:{n}::1",
        )


@dataclass(frozen=True)
class Verdict:
    status: int
    document: dict

    @property
    def findings(self):
        """The failures and errors of every step."""
        every = (finding for scenario in self.document["scenarios"] for finding in findings_of(scenario))
        return [finding for finding in every if finding["severity"] != "warning"]

    @property
    def codes(self):
        return sorted({finding["code"] for finding in self.findings})

    @property
    def text(self):
        return " ".join(finding[key] or "" for finding in self.findings for key in ("message", "cause", "advice"))


def verdict_of(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--format", "json"], catch_exceptions=False)
    return Verdict(done.exit_code, json.loads(done.stdout))
