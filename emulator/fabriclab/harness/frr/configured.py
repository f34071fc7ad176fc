"""What a router was configured with when it booted."""

from ...backends.base import RunningNode
from ...importers.frr_files import appended, runs_vtysh
from ...model.errors import FabriclabError
from ...model.topology import FRR_CONF, NodeFile, NodeSpec
from .vtysh import vtysh


def first_config(spec: NodeSpec, node: RunningNode) -> NodeFile:
    """Its frr.conf, which `exec` lines may have changed, followed by FRR's own account if they ran vtysh."""
    path = node.root / FRR_CONF.lstrip("/")
    config = spec.files.get(FRR_CONF, NodeFile(b"", FRR_CONF))
    if path.is_file():
        config = NodeFile(path.read_bytes(), config.source)
    if not runs_vtysh(spec.files, spec.exec):
        return config
    status, output = vtysh(node, "-c", "show running-config")
    if status:
        raise FabriclabError(f"{spec.name}: cannot read its running config: {output.strip()}")
    return appended(config, output.partition("Current configuration:")[2].encode())
