"""NVUE configs for tests, written as the words after `nv set`, and saved in either form."""

import re
import shlex
from dataclasses import asdict

import yaml

from fabriclab.importers.switch_configs.nvue import read_nvue
from fabriclab.model.topology import NodeFile

BGP = "vrf default router bgp"
ROUTER = f"router bgp autonomous-system 65001\nrouter bgp router-id 10.0.0.1\n{BGP}\n"


def settings(text):
    return [line.strip() for line in text.splitlines() if line.strip()]


def as_commands(text):
    return "".join(f"nv set {line}\n" for line in settings(text)) + "nv config apply\n"


def as_yaml(text):
    tree = {}
    for line in settings(text):
        node = tree
        for word in shlex.split(line):
            node = node.setdefault(word, {})
    return yaml.safe_dump([{"set": tree}], width=1000)


FORMS = {"sh": as_commands, "yaml": as_yaml}


def respelled(text):
    """As Cumulus Linux 5.15 spells it."""
    for old, new in (
        (r"\benable on$", "state enabled"),
        (r"\benable off$", "state disabled"),
        (r" on$", " enabled"),
        (r"(?<!mode)(?<!add-path-tx) off$", " disabled"),
        (r" ip vrf ", " vrf "),
        (r" ip vrr state (up|down)", r" ip vrr vrr-state \1"),
        (r" ip ((?:vrr )?address \S*:)", r" ipv6 \1"),
        (r"(interface \S+) ip (address|vrr|gateway)", r"\1 ipv4 \2"),
    ):
        text = re.sub(old, new, text, flags=re.MULTILINE)
    return text


def read(content, source="leaf1.sh"):
    return read_nvue("leaf1", NodeFile(content if isinstance(content, bytes) else content.encode(), source))


def switch_of(text):
    return read(as_commands(text))


def without_origins(switch):
    def plain(value):
        if isinstance(value, dict):
            is_origin = value.keys() == {"file", "line", "text"}
            return None if is_origin else [(key, plain(inner)) for key, inner in value.items()]
        return [plain(inner) for inner in value] if isinstance(value, list | tuple) else value

    return plain(asdict(switch) | {"release": None, "settings": None})


_PEER = f"{BGP} neighbor 192.0.2.9"
_FAMILY = f"{_PEER} address-family ipv4-unicast"
_RULE = "router policy route-map M rule 10"
_OSPF = "vrf default router ospf"

# Settings, and the FRR lines that they must give. Together they are one valid config.
TRANSLATIONS = {
    "router bgp graceful-restart mode full": "bgp graceful-restart",
    "router bgp graceful-restart stale-routes-time 90": "bgp graceful-restart stalepath-time 90",
    "router bgp graceful-restart restart-time 80": "bgp graceful-restart restart-time 80",
    "router bgp graceful-restart path-selection-deferral-time 7": "bgp graceful-restart select-defer-time 7",
    "router bgp graceful-shutdown on": "bgp graceful-shutdown",
    "router bgp wait-for-install on": "bgp suppress-fib-pending",
    "router bgp policy-update-timer 2": "bgp route-map delay-timer 2",
    "router bgp convergence-wait time 2\nrouter bgp convergence-wait establish-wait-time 1": "update-delay 2 1",
    f"{BGP} timers keepalive 10\n{BGP} timers hold 30": "timers bgp 10 30\nneighbor 192.0.2.9 timers 10 30",
    f"{BGP} timers conditional-advertise 5": "bgp conditional-advertisement timer 5",
    f"{BGP} path-selection multipath aspath-ignore on": "bgp bestpath as-path multipath-relax",
    f"{BGP} path-selection multipath bandwidth skip-missing": "bgp bestpath bandwidth skip-missing",
    f"{BGP} path-selection med compare-always on": "bgp always-compare-med",
    f"{BGP} path-selection med missing-as-max on": "bgp bestpath med missing-as-worst",
    f"{BGP} path-selection aspath compare-lengths off": "bgp bestpath as-path ignore",
    f"{BGP} path-selection routerid-compare on": "bgp bestpath compare-routerid",
    f"{BGP} route-reflection cluster-id 10.0.0.9": "bgp cluster-id 10.0.0.9",
    f"{BGP} route-reflection outbound-policy on": "bgp route-reflector allow-outbound-policy",
    f"{BGP} peer-group UP remote-as external\n{BGP} neighbor swp1-2 peer-group UP": (
        "neighbor UP remote-as external\nneighbor swp2 interface peer-group UP\nneighbor swp2 activate"
    ),
    f"{BGP} peer-group UP timers connection-retry 2": "neighbor swp1 timers connect 2",
    f"{BGP} peer-group UP bfd enable on": "neighbor UP bfd",
    f"{BGP} neighbor swp1 bfd min-rx-interval 500": "neighbor swp1 bfd 3 500 300",
    f"{BGP} neighbor swp1 remote-as 65007": "neighbor swp1 interface remote-as 65007",
    f"{BGP} neighbor swp2 bfd enable off": "no neighbor swp2 bfd",
    f"{BGP} neighbor swp2 ttl-security hops 1": "neighbor swp2 ttl-security hops 1",
    f"{BGP} neighbor swp2 address-family ipv4-unicast enable on": "neighbor swp2 activate",
    f"{BGP} peer-group UP address-family l2vpn-evpn enable on": "neighbor swp1 activate",
    f"{BGP} neighbor swp1 address-family l2vpn-evpn enable off": "no neighbor swp1 activate",
    f"{BGP} peer-group IN remote-as internal\n{BGP} dynamic-neighbor listen-range 10.8.0.0/24 peer-group IN": (
        "bgp listen range 10.8.0.0/24 peer-group IN"
    ),
    f"{BGP} peer-group IN address-family ipv4-unicast route-reflector-client on": "neighbor IN route-reflector-client",
    f"{BGP} peer-group IN address-family ipv4-unicast nexthop-setting force": "neighbor IN next-hop-self force",
    f"router bfd profile FAST min-tx-interval 100\n{_PEER} bfd profile FAST": (
        "transmit-interval 100\nneighbor 192.0.2.9 bfd profile FAST"
    ),
    f"{_PEER} remote-as 65009": "neighbor 192.0.2.9 remote-as 65009\nno neighbor 192.0.2.9 capability extended-nexthop",
    f"{_PEER} multihop-ttl 3": "neighbor 192.0.2.9 ebgp-multihop 3",
    f"{_PEER} update-source lo": "neighbor 192.0.2.9 update-source lo",
    f"{_PEER} passive-mode on": "neighbor 192.0.2.9 passive",
    f"{_PEER} shutdown on": "neighbor 192.0.2.9 shutdown",
    f"{_PEER} enforce-first-as off": "no neighbor 192.0.2.9 enforce-first-as",
    f"{_PEER} graceful-restart mode helper-only": "neighbor 192.0.2.9 graceful-restart-helper",
    f"{_PEER} local-as asn 64999\n{_PEER} local-as prepend off": "neighbor 192.0.2.9 local-as 64999 no-prepend",
    f"{_FAMILY} add-path-tx best-per-as": "neighbor 192.0.2.9 addpath-tx-bestpath-per-AS",
    f"{_FAMILY} aspath allow-my-asn occurrences 2": "neighbor 192.0.2.9 allowas-in 2",
    f"{_FAMILY} aspath private-as replace": "neighbor 192.0.2.9 remove-private-AS replace-AS",
    f"{_FAMILY} aspath replace-peer-as on": "neighbor 192.0.2.9 as-override",
    f"{_FAMILY} attribute-mod nexthop off\n{_FAMILY} attribute-mod med on": (
        "neighbor 192.0.2.9 attribute-unchanged next-hop"
    ),
    f"{_FAMILY} community-advertise large off": "no neighbor 192.0.2.9 send-community large",
    f"{_FAMILY} soft-reconfiguration on": "neighbor 192.0.2.9 soft-reconfiguration inbound",
    f"{_FAMILY} default-route-origination policy M": "neighbor 192.0.2.9 default-originate route-map M",
    f"{_FAMILY} conditional-advertise advertise-map M\n{_FAMILY} conditional-advertise non-exist-map N": (
        "neighbor 192.0.2.9 advertise-map M non-exist-map N"
    ),
    f"{_FAMILY} prefix-limits inbound maximum 9\n{_FAMILY} prefix-limits inbound warning-only on": (
        "neighbor 192.0.2.9 maximum-prefix 9 warning-only"
    ),
    f"{_FAMILY} policy inbound prefix-list P": "neighbor 192.0.2.9 prefix-list P in",
    f"{_FAMILY} policy outbound aspath-list A": "neighbor 192.0.2.9 filter-list A out",
    f"{_FAMILY} policy outbound route-map M": "neighbor 192.0.2.9 route-map M out",
    f"{BGP} address-family ipv4-unicast network 10.0.0.1/32 route-map M": "network 10.0.0.1/32 route-map M",
    f"{BGP} address-family ipv4-unicast aggregate-route 10.0.0.0/8 summary-only on": (
        "aggregate-address 10.0.0.0/8 summary-only"
    ),
    f"{BGP} address-family ipv4-unicast redistribute static metric 5": "redistribute static metric 5",
    f"{BGP} address-family ipv4-unicast multipaths ebgp 8": "maximum-paths 8\nmaximum-paths ibgp 64",
    f"{BGP} address-family ipv4-unicast admin-distance internal 90": "distance bgp 20 90 200",
    f"{BGP} address-family ipv6-unicast network 2001:DB8::/48": "network 2001:db8::/48",
    "evpn enable on\nevpn route-advertise svi-ip on": "advertise-all-vni\nadvertise-svi-ip",
    "evpn dad enable off": "no dup-addr-detection",
    "evpn vni 10 route-target both 1:10\nevpn vni 10 rd 10.0.0.1:10": "route-target import 1:10\nrd 10.0.0.1:10",
    "evpn vni 11 route-target import ANY:11": "route-target import 0:11",
    "evpn multihoming enable on\nevpn multihoming ead-evi-route rx off": "disable-ead-evi-rx",
    "interface swp1 evpn multihoming uplink on": "evpn mh uplink",
    "vrf RED evpn vni 4001\nvrf RED evpn prefix-routes-only on": "vni 4001 prefix-routes-only",
    "vrf RED router bgp address-family ipv4-unicast route-export to-evpn route-map M": (
        "router bgp 65001 vrf RED\nadvertise ipv4 unicast route-map M"
    ),
    "vrf RED router bgp address-family ipv4-unicast route-export to-evpn default-route-origination on": (
        "default-originate ipv4"
    ),
    "vrf RED router bgp route-import from-evpn route-target ANY:4002": "route-target import 0:4002",
    "vrf RED router bgp route-export to-evpn route-target auto,9:9": (
        "route-target export 65001:4001\nroute-target export 9:9"
    ),
    "vrf BLUE router bgp address-family ipv4-unicast route-import from-vrf list RED": "import vrf RED",
    "vrf RED router static 10.1.0.0/16 via 10.2.0.1 vrf BLUE": "ip route 10.1.0.0/16 10.2.0.1 nexthop-vrf BLUE",
    "vrf default router static 10.3.0.0/16 distance 200 via blackhole": "ip route 10.3.0.0/16 blackhole 200",
    "vrf default router static ::/0 via fe80::1 interface swp1\nvrf default router static ::/0 tag 7": (
        "ipv6 route ::/0 fe80::1 swp1 tag 7"
    ),
    "vrf default router nexthop-tracking ipv4 resolved-via-default on": "ip nht resolve-via-default",
    "vrf default router rib ipv4 protocol bgp fib-filter N": "ip protocol bgp route-map N",
    "router policy prefix-list P rule 5 action permit\n"
    "router policy prefix-list P rule 5 match 10.0.0.1/32 max-prefix-len 32": (
        "ip prefix-list P seq 5 permit 10.0.0.1/32 le 32"
    ),
    "router policy prefix-list P6 type ipv6\nrouter policy prefix-list P6 rule 5 action deny\n"
    "router policy prefix-list P6 rule 5 match any": "ipv6 prefix-list P6 seq 5 deny any",
    "router policy as-path-list A rule 5 action permit\nrouter policy as-path-list A rule 5 aspath-exp '^1 2_'": (
        "bgp as-path access-list A seq 5 permit ^1 2_"
    ),
    "router policy community-list 11 rule 5 action permit\nrouter policy community-list 11 rule 5 community 1:1,1:2": (
        "bgp community-list standard 11 seq 5 permit 1:1 1:2"
    ),
    "router policy large-community-list L rule 5 action deny\n"
    "router policy large-community-list L rule 5 large-community 1:2:3": (
        "bgp large-community-list standard L seq 5 deny 1:2:3"
    ),
    "router policy ext-community-list E rule 5 action permit\n"
    "router policy ext-community-list E rule 5 ext-community rt 1:2": (
        "bgp extcommunity-list standard E seq 5 permit rt 1:2"
    ),
    f"{_RULE} action permit exit-policy rule 20": "route-map M permit 10\non-match goto 20",
    f"{_RULE} match ip-prefix-list P": "match ip address prefix-list P",
    f"{_RULE} match community-list 11": "match community 11",
    f"{_RULE} match as-path-list A": "match as-path A",
    f"{_RULE} match evpn-route-type imet": "match evpn route-type multicast",
    f"{_RULE} match source-protocol static": "match source-protocol static",
    f"{_RULE} match ip-nexthop 10.0.0.7": "match ip next-hop address 10.0.0.7",
    f"{_RULE} set community additive\n{_RULE} set community no-export": "set community no-export additive",
    f"{_RULE} set as-path-prepend as '1 1'": "set as-path prepend 1 1",
    f"{_RULE} set ext-community-bw multipaths": "set extcommunity bandwidth num-multipaths",
    f"{_RULE} set ip-nexthop peer-addr": "set ip next-hop peer-address",
    f"{_RULE} set community-delete-list 11": "set comm-list 11 delete",
    f"{_RULE} set local-preference 50": "set local-preference 50",
    "router policy route-map N rule 1 action deny\nrouter policy route-map N rule 1 match ip-prefix-list P6": (
        "route-map N deny 1\nmatch ipv6 address prefix-list P6"
    ),
    "interface swp3 router ospf area 0\ninterface swp3 router ospf passive on": "ip ospf area 0\nip ospf passive",
    "interface swp3 router ospf timers dead-interval minimal\ninterface swp3 router ospf timers hello-multiplier 4": (
        "ip ospf dead-interval minimal hello-multiplier 4"
    ),
    "interface swp3 router ospf bfd detect-multiplier 5": "ip ospf bfd 5 300 300",
    "router ospf timers spf holdtime 100": "timers throttle spf 0 100 5000",
    "router ospf timers lsa min-arrival 500": "timers lsa min-arrival 500",
    f"{_OSPF} area 1 type totally-stub": "area 1 stub no-summary",
    f"{_OSPF} area 1 range 10.4.0.0/16 suppress on": "area 1 range 10.4.0.0/16 not-advertise",
    f"{_OSPF} redistribute bgp metric-type 1": "redistribute bgp metric-type 1",
    f"{_OSPF} default-originate always on": "default-information originate always",
    f"{_OSPF} distance external 120": "distance ospf external 120",
    f"{_OSPF} reference-bandwidth 800000": "auto-cost reference-bandwidth 800000",
}
EVERYTHING = "\n".join([ROUTER, "interface lo ip address 10.0.0.1/32", "interface swp1-3", *TRANSLATIONS])
