"""Two routers with many parallel sessions, each under its own generated policy, and generated routes."""

import random
from ipaddress import ip_network

COMMUNITIES = ("1:1", "1:2", "2:1", "10:20", "65000:100", "no-peer")
LARGE = ("1:1:1", "1:2:3", "20:0:0")
TARGETS = ("1:1", "1:2", "7:7")
ASNS = ("7", "70", "71", "100", "64512")
AS_PATHS = (
    "_7_",
    "^65001$",
    "^$",
    "7$",
    "^7",
    "_70_71_",
    "^65001_[0-9]+$",
    "_(7|100)$",
    ".*",
    "_6451[0-9]_",
    "^[0-9]+ 7",
)
EXPANDED = ("1:.", "^1:1$", "_2:1_", "^1:1 ", "0$", "no-peer", ":(1|2)_", "1:1.*2:1")
BLOCKS = {
    4: ("10.0.0.0/8", "10.1.0.0/16", "10.1.2.0/24", "10.128.0.0/9"),
    6: ("fd00::/16", "fd00:1::/32", "fd00:1:2::/48"),
}
WILDCARDS = ("any", "10.1.0.0 0.0.255.255", "ip 10.0.0.0 0.255.255.255 255.255.0.0 0.0.255.0")
LISTS = 5


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.prefixes = sorted({self._prefix(version) for version in (4, 4, 4, 6) * 12})

    def _prefix(self, version):
        block = ip_network(self.random.choice(BLOCKS[version]))
        extra = self.random.choice((0, 1, 4, 8, 8))
        offset = self.random.randrange(min(2**extra, 4)) * (block.num_addresses >> extra)
        return str(ip_network((block.network_address + offset, block.prefixlen + extra)))

    def _some(self, values, most=2):
        return " ".join(self.random.sample(values, self.random.randint(1, most)))

    def _action(self):
        return self.random.choice(("permit", "permit", "permit", "deny"))

    def _name(self, kind):
        """One name in sixteen is never defined."""
        return f"{kind}{self.random.randrange(LISTS)}" if self.random.random() > 1 / 16 else "UNDEFINED"

    def _range(self, version):
        prefix, bits = self._prefix(version), 32 if version == 4 else 128
        low, high = sorted(
            self.random.sample(range(int(prefix.split("/")[1]), bits + 1), 2) if "/32" not in prefix else (32, 32)
        )
        bounds = ("", f" le {bits}", f" le {high}", f" ge {low}", f" ge {low} le {high}")
        return prefix + self.random.choice(bounds if low < high else ("",))

    def lists(self):
        choose = self.random.choice
        values = {
            "ip prefix-list P": lambda: choose((self._range(4),) * 6 + ("any", "10.0.0.0/8 le 20")),
            "ipv6 prefix-list P": lambda: choose((self._range(6),) * 4 + ("any",)),
            "access-list A": lambda: choose((self._prefix(4), f"{self._prefix(4)} exact-match", *WILDCARDS)),
            "ipv6 access-list A": lambda: self._prefix(6) + choose(("", " exact-match")),
            "bgp as-path access-list S": lambda: choose(AS_PATHS),
            "bgp community-list standard C": lambda: self._some(COMMUNITIES),
            "bgp community-list expanded X": lambda: choose(EXPANDED),
            "bgp large-community-list standard L": lambda: self._some(LARGE),
            "bgp large-community-list expanded Y": lambda: choose(("^1:", ":3$", "_20:0:0_")),
            "bgp extcommunity-list standard E": lambda: f"rt {choose(TARGETS)}",
        }
        for command, value in values.items():
            for number in range(LISTS):
                entries = dict.fromkeys(value() for _ in range(self.random.randint(1, 4)))
                for sequence, entry in zip(self.random.sample(range(1, 30), 4), entries, strict=False):
                    yield f"{command}{number} seq {sequence} {self._action()} {entry}"

    def _matches(self):
        choose = self.random.choice
        return (
            f"match ip address prefix-list {self._name('P')}",
            f"match ipv6 address prefix-list {self._name('P')}",
            f"match {choose(('ip', 'ipv6'))} address {self._name('A')}",
            f"match as-path {self._name('S')}",
            f"match community {self._name(choose('CX'))}{choose(('', '', ' exact-match'))}",
            f"match large-community {self._name(choose('LY'))}",
            f"match extcommunity {self._name('E')}",
            f"match metric {choose((10, 20))}",
            f"match origin {choose(('igp', 'incomplete'))}",
        )

    def _sets(self):
        choose = self.random.choice
        return (
            f"set community {self._some(COMMUNITIES, 3)}{choose(('', ' additive'))}",
            f"set large-community {self._some(LARGE)}{choose(('', ' additive'))}",
            f"set extcommunity rt {choose(TARGETS)}",
            f"set as-path prepend {self._some(ASNS)}",
            f"set metric {choose((10, 20))}",
            f"set origin {choose(('igp', 'egp', 'incomplete'))}",
        )

    def _later_sets(self):
        return (
            f"set comm-list {self._name(self.random.choice('CX'))} delete",
            f"set as-path exclude {self.random.choice(ASNS)}",
            f"set local-preference {self.random.choice((50, 200))}",
        )

    def route_map(self, name, callable_maps=()):
        sequences = sorted(self.random.sample(range(10, 100, 10), self.random.randint(1, 5)))
        for sequence in self.random.sample(sequences, len(sequences)):
            yield f"route-map {name} {(action := self._action())} {sequence}"
            yield from self.random.sample(self._matches(), self.random.choice((0, 1, 1, 1, 1, 2)))
            if action == "permit":
                yield from self.random.sample((*self._sets(), *self._later_sets()), self.random.randrange(4))
                if callable_maps and self.random.random() < 0.25:
                    yield f"call {self.random.choice(callable_maps)}"
                onward = ("on-match next", f"on-match goto {sequence + 20}", f"continue {sequence + 10}")
                yield from self.random.sample(onward, self.random.random() < 0.3)
            yield "exit"
        if self.random.random() < 0.8:
            yield from (f"route-map {name} permit 200", "exit")

    def _filters(self, neighbor, way, route_map):
        lines = (f"prefix-list {self._name('P')}", f"distribute-list {self._name('A')}")
        for line in (self.random.choice(lines), f"filter-list {self._name('S')}"):
            if self.random.random() < 0.08:
                yield f"neighbor {neighbor} {line} {way}"
        yield f"neighbor {neighbor} route-map {route_map} {way}"

    def config(self, sends, sessions):
        """The sender filters on the even sessions, and the receiver on the odd ones. Some are in a peer group."""
        own, way = (0, "out") if sends else (1, "in")
        lines = ["frr defaults datacenter", "ipv6 forwarding", "bgp route-map delay-timer 1", *self.lists()]
        called = [f"CALLED{number}" for number in range(4)]
        for number, name in enumerate(called):
            lines += self.route_map(name, called[:number])
        filtering = range(own, sessions, 2)
        for name in (*(f"M{number}" for number in filtering), "SHARED"):
            lines += self.route_map(name, [*called, "UNDEFINED"])
        for number in range(len(self.prefixes) if sends else 0):
            lines += (
                f"route-map O{number} permit 10",
                *self.random.sample(self._sets(), self.random.randrange(5)),
                "exit",
            )
        for number in range(sessions):
            addresses = f"ip address 172.16.{number}.{own}/31", f"ipv6 address fd99:{number}::{own + 1}/64"
            lines += (f"interface eth{number + 1}", *addresses, "exit")
        lines += (f"router bgp {65001 + own}", "no bgp network import-check", "neighbor GROUP peer-group")
        for number in range(sessions):
            lines.append(f"neighbor 172.16.{number}.{1 - own} remote-as external")
            lines += [f"neighbor 172.16.{number}.{1 - own} peer-group GROUP"] * (number in filtering[::3])
        for version in (4, 6):
            lines += (f"address-family ipv{version} unicast", f"neighbor GROUP route-map SHARED {way}")
            lines.append("neighbor GROUP activate")
            for number in range(sessions):
                lines.append(f"neighbor 172.16.{number}.{1 - own} activate")
                if number in filtering and number not in filtering[::6]:
                    lines += self._filters(f"172.16.{number}.{1 - own}", way, f"M{number}")
            for number, prefix in enumerate(self.prefixes if sends else ()):
                lines += [f"network {prefix} route-map O{number}"] * (ip_network(prefix).version == version)
            lines.append("exit-address-family")
        return "\n".join(lines) + "\n"


def write_lab(folder, seed, sessions):
    generator = Generator(seed)
    nodes = ""
    for name in ("sender", "receiver"):
        (folder / f"{name}.conf").write_text(generator.config(name == "sender", sessions))
        nodes += f"    {name}: {{binds: ['{name}.conf:/etc/frr/frr.conf', 'daemons:/etc/frr/daemons']}}\n"
    (folder / "daemons").write_text("bgpd=yes\n")
    links = "".join(f"    - endpoints: ['sender:eth{n}', 'receiver:eth{n}']\n" for n in range(1, sessions + 1))
    defaults = "  defaults: {kind: linux, image: frrouting/frr}\n"
    (folder / "lab.clab.yml").write_text(f"name: policies\ntopology:\n{defaults}  nodes:\n{nodes}  links:\n{links}")
    return folder / "lab.clab.yml"
