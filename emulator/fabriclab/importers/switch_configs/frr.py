"""Reading a folder of FRR configs."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...analysis.frr.config import FrrConfig, parse_config
from ...inputs.folders import read_path
from ...model.errors import InputError, Location
from ..frr_files import cleaned

_NAMED_FILE = re.compile(r"(?:frr[._-])?(.+?)(?:[._-]frr)?\.(?:conf|cfg)", re.IGNORECASE)


@dataclass(frozen=True)
class RouterConfig:
    name: str
    path: Path
    content: bytes

    @property
    def parsed(self) -> FrrConfig:
        return parse_config(self.content.decode(errors="replace"))

    @property
    def aliases(self) -> set[str]:
        """The names that a cabling sheet may use for this router, in lower case."""
        hostnames = [line.words[-1] for line in self.parsed.find("hostname") if not line.block]
        return {name.lower() for name in (self.name, *hostnames)}

    @property
    def neighbor_ports(self) -> list[str]:
        return [line.words[1] for line in self.parsed.bgp.find("neighbor") if line.words[2:3] == ("interface",)]

    @property
    def interfaces(self) -> list[str]:
        blocks = [line.words[1] for line in self.parsed.find("interface") if len(line.words) > 1]
        return list(dict.fromkeys(blocks + self.neighbor_ports))

    @property
    def addressed_interfaces(self) -> list[str]:
        lines = self.parsed.find("ip", "address") + self.parsed.find("ipv6", "address")
        blocks = (line.block for line in lines if line.within("interface") and not line.vrf)
        return list(dict.fromkeys(block[1] for block in blocks if len(block) > 1))

    def unmodelled(self) -> Iterator[str]:
        vrfs = {line.vrf: line.line for line in reversed(self.parsed.statements) if line.vrf}
        features = {f"VRF {name}": number for name, number in vrfs.items()}
        if evpn := self.parsed.find("address-family", "l2vpn", "evpn"):
            features["EVPN"] = evpn[0].line
        for feature, number in sorted(features.items(), key=lambda item: item[1]):
            yield f"{Location(str(self.path), number)}: {feature} is not modelled, so its routes will not be checked"


def read_configs(folder: Path) -> dict[str, RouterConfig]:
    """Read each `ROUTER/frr.conf`, `ROUTER/etc/frr/frr.conf` or `ROUTER.conf` in a folder."""
    if not os.path.isdir(folder):  # noqa: PTH112  Path.is_dir raises on a name that is too long
        raise InputError(f"{folder} is not a folder")
    configs: dict[str, RouterConfig] = {}
    for name, path in sorted(_config_paths(folder)):
        if name in configs:
            raise InputError(f"both {configs[name].path} and {path} would configure {name}; remove one")
        configs[name] = RouterConfig(name, path, cleaned(read_path(path)).content)
    if not configs:
        raise InputError(f"{folder} holds no configs; name them ROUTER/frr.conf or ROUTER.conf")
    return configs


def _config_paths(folder: Path) -> Iterator[tuple[str, Path]]:
    for pattern in ("*/frr.conf", "*/frr/frr.conf", "*/etc/frr/frr.conf"):
        yield from ((path.relative_to(folder).parts[0], path) for path in folder.glob(pattern))
    for path in folder.glob("[!.]*"):
        if (match := _NAMED_FILE.fullmatch(path.name)) and match[1] != "vtysh":
            yield match[1], path
