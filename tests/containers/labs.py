"""A small BAG lab, and a way to start any topology in Docker where there is no containerlab."""

from contextlib import contextmanager

from pyroute2 import IPRoute

from fabriclab.model.topology import IMAGE
from tests.live.cli import checks_of

SMALL_BAG = """\
version: 1
name: small-bag
fabric:
  kind: bag
  regions: [east, west]
  planes: 2
  buildings:
    - {pods: 2, leaves: 1, uplinks: 1600G, bag_links: 800G}
  long_haul: {pattern: planar, links: [800G + 400G, 400G]}
policy:
  aggregation: {mode: static}
injectors:
  north:
    attach: [east-bag1, east-bag2]
    asn: 64512
    announce:
      - {prefix: 10.9.0.0/16, to: east-bag1, bandwidth: 800G}
      - {prefix: 10.9.0.0/16, to: east-bag2, bandwidth: 400G}
scenarios:
  bag-death:
    steps:
      - fail: node east-bag1
  lost-pod:
    steps:
      - fail: link east-bag1 east-pod2-spine1
"""
SMALL_LEAF_SPINE = """\
version: 1
name: small
fabric: {kind: leaf-spine, leaves: 2, spines: 2}
injectors:
  outside: {attach: [leaf1], asn: 64512, announce: [{prefix: 10.9.0.0/16}]}
scenarios:
  spine-death:
    steps:
      - fail: node spine1
"""


def verdicts(result):
    """Everything in a result but its times."""
    return [
        (scenario["name"], name, check["status"], sorted((each["code"], each["nodes"]) for each in check["findings"]))
        for scenario in result["scenarios"]
        for part in (scenario, *scenario["steps"])
        for name, check in checks_of(part).items()
    ]


@contextmanager
def in_docker(client, topology, folder):
    """Containers with containerlab's labels and the settings of a generated topology, by node name."""
    containers = {}
    try:
        for name, node in topology.nodes.items():
            containers[name] = _run(client, topology, node, folder / name)
            containers[name].reload()
        _plug_in(topology, {name: container.attrs["State"]["Pid"] for name, container in containers.items()})
        yield containers
    finally:
        for container in containers.values():
            container.remove(force=True)


def _run(client, topology, node, folder):
    folder.mkdir()
    volumes = []
    for number, (target, file) in enumerate(node.files.items()):
        (folder / str(number)).write_bytes(file.content)
        volumes.append(f"{folder}/{number}:{target}")
    return client.containers.run(
        node.image or IMAGE,
        entrypoint=node.entrypoint,
        detach=True,
        hostname=node.name,
        labels={"containerlab": topology.name, "clab-node-name": node.name},
        environment={"CLAB_INTFS": len(topology.interfaces[node.name])},
        network_mode="none",
        cap_add=["NET_ADMIN", "NET_RAW", "SYS_ADMIN"],
        sysctls={"net.ipv6.conf.all.disable_ipv6": "0"} | node.sysctls,
        volumes=volumes,
    )


def _plug_in(topology, pids):
    with IPRoute() as netlink:
        for link in topology.links:
            netlink.link("add", ifname="near", kind="veth", peer="far")
            for name, port in zip(("near", "far"), link.ports, strict=True):
                (index,) = netlink.link_lookup(ifname=name)
                netlink.link("set", index=index, net_ns_pid=pids[port.node], ifname=port.interface, state="up")
