"""The codes of the findings that a lab file can waive. `docs/reference/checks.md` explains each."""

from typing import Literal

WaivableCode = Literal[
    "adjacency-down", "aggregate-missing", "aggregate-not-withdrawn", "as-path-loop", "bandwidth-ignored",
    "duplicate-address", "no-default-route", "partly-delivered",
    "bandwidth-overflow", "below-optimum", "bfd-down", "config-not-loaded", "daemon-not-running", "discard-route",
    "discard-rule",
    "ecmp-too-wide", "evpn-not-modelled", "expectation-not-judged", "expected-advertised", "expected-no-route",
    "expected-not-advertised", "expected-reachable", "expected-route", "expected-split", "expected-unreachable",
    "failed-exec", "family-not-negotiated", "forwarding-off", "host-without-address", "ibgp-not-reflected",
    "injected-drop", "interface-down", "ipv6-disabled", "kernel-out-of-sync", "left-lab", "link-down", "load-unknown",
    "loop", "management-default-route", "miscabled", "misdelivered", "missing-bandwidth", "missing-policy",
    "mtu-black-hole", "mtu-mismatch", "neighbor-down-by-fault", "neighbor-flapped", "neighbor-not-configured",
    "neighbor-outside-lab", "neighbor-shutdown", "network-without-route", "next-hop-unreachable", "no-neighbor",
    "no-route", "no-router-id", "not-emulated", "not-isolated", "not-originated", "not-restored", "nothing-to-check",
    "over-budget", "overloaded", "packets-disagree", "partition", "password-mismatch", "polarisation", "probes-lost",
    "protocol-not-awaited", "rejected-line", "route-filtered",
    "rp-filter", "session-down", "skipped-node", "small-mtu",
    "specifics-leaked", "specifics-missing", "stale-aggregate", "swapped-cables", "too-little-bandwidth",
    "too-many-next-hop-groups", "too-many-routes", "traffic-cut-off", "traffic-lost", "undefined-policy", "unmeasured",
    "unmodelled", "unused-path", "vrf-not-modelled", "weights-not-judged", "wrong-as", "wrong-neighbor-address",
    "wrong-weights",
    "differs-after-restart", "single-point-of-failure",
]  # fmt: skip
