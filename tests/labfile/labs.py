"""Small labs on disk, for the readers' tests."""

from textwrap import dedent

import pytest

from fabriclab.labfile.load import load_lab
from fabriclab.model.errors import InputError

TOPOLOGY = """\
name: sample
topology:
  defaults:
    kind: linux
    image: frrouting/frr:10.3.0
  groups:
    routers:
      binds:
        - __clabNodeName__.conf:/etc/frr/frr.conf
        - daemons:/etc/frr/daemons
  nodes:
    leaf1: {group: routers}
    leaf2: {group: routers}
    spine1: {group: routers}
    h1:
      image: alpine:3
      exec:
        - ip addr add 10.1.0.10/24 dev eth1
  links:
    - endpoints: [leaf1:eth1, spine1:eth1]
    - endpoints: [leaf1:eth2, spine1:eth2]
    - endpoints: [leaf2:eth1, spine1:eth3]
    - endpoints: [leaf1:eth3, h1:eth1]
"""
HEAD = "version: 1\nname: sample\ntopology: sample.clab.yml\n"
FABRIC_HEAD = "version: 1\nname: sample\nfabric: {kind: leaf-spine, leaves: 2, spines: 2}\n"
INJECTOR = "injectors: {wan: {attach: [leaf1], asn: 64512, announce: [{prefix: 203.0.113.0/24}]}}\n"


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def sample_files(topology=TOPOLOGY):
    configs = {f"{name}.conf": f"router bgp {asn}\n" for asn, name in enumerate(("leaf1", "leaf2", "spine1"), 65001)}
    return {**configs, "daemons": "bgpd=yes\n", "sample.clab.yml": topology}


def load_text(folder, body, *overrides, head=HEAD):
    """A lab file around the sample topology. The body starts on line 4."""
    write(folder, sample_files() | {"lab.yml": head + dedent(body).lstrip("\n")})
    return load_lab(str(folder / "lab.yml"), overrides)


def load_topology(folder, text, files=()):
    write(folder, sample_files(dedent(text).lstrip("\n")) | dict(files))
    return load_lab(str(folder / "sample.clab.yml"))


def refusal(function, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        function(*arguments, **keywords)
    return caught.value
