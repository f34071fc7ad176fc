"""One lab in which routes are lost, changed and passed over in many ways, and what the engine says of each."""

from fabriclab.checks.causes.explained import explain_route
from fabriclab.checks.context import StepContext
from fabriclab.checks.judge import judge
from tests.live.cases import findings_of, record
from tests.live.verdicts.generated_policies import write_lab
from tests.live.verdicts.predictions import compare

ASNS = {
    "origin": 65001, "hub": 65000, "plain": 65010, "twin": 65001, "alias": 65011, "served": 65012, "picky": 65013,
    "inner": 65000, "deep": 65000, "member": 64601, "member2": 64602, "dual": 65014,
}  # fmt: skip
LINKS = (
    *(("hub", name) for name in ("origin", "plain", "twin", "alias", "served", "picky", "inner", "member", "dual")),
    ("inner", "deep"), ("member", "member2"), ("dual", "origin"), ("dual", "plain"),
)  # fmt: skip
# A node's name in braces stands for its address. `|` separates lines.
POLICY = {
    "origin": """
        interface lo | ip address 10.9.1.1/24 | ip address 10.9.2.1/24 | ip address 10.9.3.1/24
        ip route 10.8.0.0/24 blackhole tag 7 | ip route 10.8.1.0/24 blackhole tag 8
        route-map TAGGED permit 10 | match tag 7
        route-map PRIVATE permit 10 | set community 65001:666
        route-map DISCARD permit 10 | set community blackhole
        route-map LOCAL permit 10 | set community local-AS
        route-map POISON permit 10 | set as-path prepend 65010
        ip prefix-list LONGER permit 10.1.7.0/24
        route-map TO-DUAL permit 10 | match ip address prefix-list LONGER | set as-path prepend 65001 65001
        route-map TO-DUAL permit 20 | match ip address prefix-list EQUAL | set as-path prepend 65001
        ip prefix-list EQUAL permit 10.1.8.0/24 | ip prefix-list EQUAL permit 10.1.9.0/24""",
    "hub": """
        bgp community-list standard SECRET permit 65001:666
        route-map SANE deny 10 | match community SECRET | route-map SANE permit 20
        ip prefix-list ONWARD permit 10.1.5.0/24 | ip prefix-list NOTHING permit 192.0.2.0/24
        route-map IN permit 10 | match ip address prefix-list ONWARD | on-match goto 30
        route-map IN permit 20 | call SANE
        route-map IN permit 30 | match ip address prefix-list NOTHING
        route-map NEVER permit 10 | match ip address prefix-list NOTHING
        ip prefix-list SOMETIMES permit 10.1.6.0/24
        route-map SOMETIMES permit 10 | match ip address prefix-list SOMETIMES
        ip prefix-list PART permit 10.2.1.0/24 | route-map PART permit 10 | match ip address prefix-list PART""",
    "picky": "bgp as-path access-list NEAR deny _65010_ | bgp as-path access-list NEAR permit .*"
    " | access-list SOME deny 10.1.7.0/24 | access-list SOME permit any",
    "dual": """
        ip prefix-list LIKED permit 10.1.9.0/24 | route-map NONE deny 10
        route-map LIKE permit 10 | match ip address prefix-list LIKED | set local-preference 200
        route-map LIKE permit 20""",
}
INSTANCE = {
    "origin": "no bgp network import-check",
    "plain": "network 10.7.0.0/24",
    "alias": "neighbor {hub} local-as 65001",
    "served": "neighbor {hub} enforce-first-as",
    "member": "bgp confederation identifier 65020 | bgp confederation peers 64602",
    "member2": "bgp confederation identifier 65020 | bgp confederation peers 64601",
}
FAMILY = {
    "origin": """
        network 10.1.0.0/24 | network 10.1.1.0/24 route-map PRIVATE | network 10.1.2.0/24 route-map DISCARD
        network 10.1.3.0/24 route-map LOCAL | network 10.1.4.0/24 route-map POISON | network 10.1.5.0/24
        network 10.1.6.0/24 | network 10.1.7.0/24 | network 10.1.8.0/24 | network 10.1.9.0/24
        network 10.2.1.0/24 | network 10.2.2.0/24 | network 10.9.1.0/24 | network 10.9.3.0/24 route-map TAGGED
        redistribute static route-map TAGGED | aggregate-address 10.6.0.0/16
        neighbor {dual} route-map TO-DUAL out""",
    "hub": """
        neighbor {origin} route-map IN in | aggregate-address 10.2.0.0/16 summary-only
        neighbor {served} attribute-unchanged as-path | neighbor {picky} unsuppress-map PART
        neighbor {picky} advertise-map SOMETIMES exist-map NEVER | neighbor {picky} default-originate route-map NEVER
        neighbor {twin} default-originate""",
    "member": "neighbor {member2} next-hop-self",
    "picky": "neighbor {hub} filter-list NEAR in | neighbor {hub} distribute-list SOME in",
    "dual": "neighbor {hub} route-map LIKE in | neighbor {hub} route-map NONE out"
    " | neighbor {origin} route-map NONE out | neighbor {plain} route-map NONE out",
}
# For a node and a target that it lacks: the nodes whose lines are named, and phrases of the cause.
LOST = {
    "plain 10.1.1.1": ("hub origin", "call SANE", "route-map SANE deny 10", "`set community 65001:666`"),
    "plain 10.1.2.1": ("origin", "hub does not send", "`set community blackhole`"),
    "hub 10.1.3.1": ("origin", "origin does not send", "`set community local-AS`"),
    "plain 10.1.4.1": ("plain origin", "already has AS 65010", "`set as-path prepend 65010`"),
    "plain 10.1.5.1": ("hub", "after `on-match goto 30`", "no later entry"),
    "picky 10.1.6.1": ("hub", "advertise-map SOMETIMES exist-map NEVER", "its RIB has none"),
    "picky 10.1.7.1": ("picky", "`access-list SOME deny 10.1.7.0/24`"),
    "picky 10.1.4.1": ("picky origin", "NEAR deny _65010_", "`set as-path prepend 65010`"),
    "picky 0.0.0.0/0": ("hub", "default-originate route-map NEVER", "its RIB has none"),
    "plain 10.9.2.1": ("origin", "attached to 10.9.2.0/24, but does not originate it"),
    "plain 10.9.3.1": ("origin", "network 10.9.3.0/24 route-map TAGGED", "`match tag 7`"),
    "plain 10.8.1.0/24": ("origin", "redistribute static route-map TAGGED", "its tag is 8"),
    "plain 10.6.0.0/16": ("origin", "no BGP route inside it"),
    "hub 10.7.0.0/24": ("plain", "`network 10.7.0.0/24`", "has no such route"),
    "alias 10.1.0.1": ("alias origin", "local-as 65001", "`router bgp 65001`"),
    "served 10.1.0.1": ("served hub", "enforce-first-as", "attribute-unchanged as-path"),
    "deep 10.2.0.0/16": ("inner", "route-reflector-client"),
    "inner 10.1.0.1": ("hub", "no route to its next hop", "`next-hop-self` on hub"),
}
# For a node and a target that it has: phrases of the explanation.
HELD = {
    "plain 10.1.0.1": ("`network 10.1.0.0/24`", "permitted by `route-map IN permit 20`", "plain installs it"),
    "plain 10.2.2.1": ("10.2.0.0/16, its longest match", "summary-only` (", "suppresses it"),
    "picky 10.2.1.1": ("route for 10.2.1.0/24", "permitted by `route-map PART permit 10`"),
    "twin 10.1.0.1": ("0.0.0.0/0, its longest match", "default-originate", "already has AS 65001"),
    "member2 10.1.0.1": ("member sends it to member2", "AS path: 65000 65001 > (64601) 65000 65001"),
    "dual 10.1.7.1": ("prefers the path from hub to the path from origin, on AS path length", "prepend 65001 65001"),
    "dual 10.1.8.1": ("out of its multipath set", "lacks `multipath-relax`"),
    "dual 10.1.9.1": ("on local preference: 200 against 100", "`set local-preference 200`"),
    "origin 10.8.0.1": ("blackhole route", "`ip route 10.8.0.0/24 blackhole tag 7`"),
}
EXPECT = """
  - not_advertised: {from: hub, to: plain, prefix: 10.1.0.0/24}
  - advertised: {from: hub, to: plain, prefix: 10.2.2.0/24}
  - no_route: {at: hub, prefix: 10.1.6.0/24}
  - route: {at: dual, prefix: 10.1.9.0/24, via: hub, local_preference: 150}
  - route: {at: dual, prefix: 10.1.8.0/24, next_hops: 2}
  - route: {at: dual, prefix: 10.1.0.0/24, via: origin}
"""
EXPECTED_CAUSES = (
    "hub sends it to plain unfiltered",
    "suppresses it",
    "`route-map SANE deny 10` (",
    "dual sets its local preference with `set local-preference 200`",
    "lacks `multipath-relax`",
    "no entry of route-map TO-DUAL permits it",
)


def write_faults(folder):
    for name, asn in ASNS.items():
        own = [(number, link) for number, link in enumerate(LINKS, 1) if name in link]
        peers = {link[link[0] == name]: f"172.16.{number}.{int(link[0] == name)}" for number, link in own}
        lines = ["frr defaults datacenter", "bgp route-map delay-timer 1", POLICY.get(name, "")]
        lines += (f"interface eth{n} | ip address 172.16.{n}.{int(link[0] != name)}/31" for n, link in own)
        lines += (f"router bgp {asn}", "bgp conditional-advertisement timer 5", INSTANCE.get(name, ""))
        for peer, address in peers.items():
            remote = 65020 if (name, peer) == ("hub", "member") else 65001 if peer == "alias" else ASNS[peer]
            lines.insert(-1, f"neighbor {address} remote-as {remote}")
        if name.startswith("member"):  # The confederation must be known before its neighbours are.
            lines.insert(-1 - len(peers), lines.pop())
        lines += ("address-family ipv4 unicast", FAMILY.get(name, ""))
        text = "\n".join(lines).format(**peers).replace("|", "\n")
        (folder / f"{name}.conf").write_text("".join(f"{each.strip()}\n" for each in text.splitlines()))
    nodes = "".join(f"    {name}: {{kind: frr, startup-config: {name}.conf}}\n" for name in ASNS)
    links = "".join(f"    - endpoints: ['{a}:eth{n}', '{b}:eth{n}']\n" for n, (a, b) in enumerate(LINKS, 1))
    (folder / "lab.clab.yml").write_text(f"name: faults\ntopology:\n  nodes:\n{nodes}  links:\n{links}")
    (folder / "lab.yml").write_text(f"version: 1\nname: faults\ntopology: lab.clab.yml\nexpect:{EXPECT}")
    return folder / "lab.yml"


def said(explanation):
    hops = (*explanation.hops, *explanation.others)
    changes = (f"{each.attribute}: {each.before} > {each.after}" for hop in hops for each in hop.changes)
    return "\n".join((explanation.summary, *(f"{hop.text} {hop.advice}" for hop in hops), *changes))


def mistakes(recording):
    context = StepContext(recording, None, recording.baseline)
    for question, (nodes, *phrases) in LOST.items():
        cause = explain_route(context, *question.split()).cause
        text = f"{cause.text} {cause.advice}" if cause else "no cause"
        named = list(dict.fromkeys(line.node for line in cause.lines)) if cause else []
        if named != nodes.split() or not all(phrase in text for phrase in phrases):
            yield f"{question}: {named} {text}"
        elif any(line.disputed != (len(named) > 1) for line in cause.lines):
            yield f"{question}: the sides are not marked"
    for question, phrases in HELD.items():
        explanation = explain_route(context, *question.split())
        if not all(phrase in said(explanation) for phrase in phrases) or "unknown" in said(explanation):
            yield f"{question}: {said(explanation)}"
    findings = findings_of(judge(recording).scenarios[0].steps[0], "expectations")
    for phrase, finding in zip(EXPECTED_CAUSES, findings, strict=True):
        if phrase not in (finding.cause or "") or not finding.locations:
            yield f"{finding.message}: {finding.cause}"
    yield from compare(recording)[1]


def test_each_fault_is_traced_to_its_line(frr, tmp_path):
    assert list(mistakes(record(write_faults(tmp_path), frr))) == []


def test_generated_policies_do_what_is_predicted(frr, tmp_path):
    outcomes, wrong = compare(record(write_lab(tmp_path, seed=1, sessions=10), frr))
    assert wrong == []
    assert min(outcomes["permitted"], outcomes["denied"]) > 50 > outcomes["unknown"]
