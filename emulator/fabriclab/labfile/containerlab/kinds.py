"""What a node is: a router, a host, an injector, or something that only its own image could run."""

import re
from difflib import get_close_matches

from ...model.fabric import NodeKind
from ...model.topology import EXABGP_CONF, FRR_CONF, FRR_DAEMONS, ExecLine, NodeFile
from ..frr_files import FRR_FOLDER, commands_run, runs_vtysh
from .inheritance import InheritedNode

BRIDGE_KINDS = ("bridge", "ovs-bridge")
FRR_KINDS = ("frr", "frrouting")

_OTHER_ROUTERS = re.compile(
    r"bird|gobgp|openbgpd|rustybgp|quagga|holo|freertr|vyos|sonic|cumulus|cvx|crpd|ceos|srlinux|xrd|openwrt|vrnetlab"
)
_STOCK_IMAGE = re.compile(r"(.*/)?(frrouting/frr(-debian)?|fabriclab[^/]*)([:@].*)?")
_REPLACE_IT = "replace it with an FRR node (kind: linux, with frr.conf and daemons bound into /etc/frr) or an injector"


def refuse_vendor_kind(node: InheritedNode) -> None:
    if not node.kind:
        raise node.refusal("has no kind; add `kind: linux` to it or to the defaults")
    supported = ("linux", *FRR_KINDS, *BRIDGE_KINDS)
    if node.kind not in supported:
        if nearest := get_close_matches(node.kind[:100], supported, n=1, cutoff=0.85):
            raise node.refusal(f"is of the unknown kind {node.kind!r}; did you mean {nearest[0]!r}?")
        raise node.refusal(f"is of kind {node.kind}, which needs a vendor's image or another program; {_REPLACE_IT}")


def has_stock_image(node: InheritedNode) -> bool:
    """Whether the image is known to hold no config of its own."""
    return bool(_STOCK_IMAGE.fullmatch(node.single("image").text))


def classify(node: InheritedNode, files: dict[str, NodeFile], lines: list[ExecLine], links: int) -> NodeKind:
    image = node.single("image").text
    if node.kind in FRR_KINDS or _is_configured(files, lines):
        return NodeKind.ROUTER
    if EXABGP_CONF in files and FRR_DAEMONS not in files:
        return NodeKind.INJECTOR
    looks_like_host = links == 1 and any(re.search(r"\bip (-\S+ )*a\w* ", line.command) for line in lines)
    if "frr" in image.lower() and not has_stock_image(node) and not looks_like_host:
        raise node.refusal(
            f"has no frr.conf, so its config must be made inside its image, {image}, which fabriclab does not run; "
            "save the output of `vtysh -c 'show running-config'` and bind it to /etc/frr/frr.conf"
        )
    if FRR_DAEMONS in files:
        return NodeKind.ROUTER
    if "exabgp" in image.lower() and not has_stock_image(node):
        raise node.refusal(f"runs ExaBGP from {image}; bind its config to {EXABGP_CONF}, or use an injector")
    if _OTHER_ROUTERS.search(image.lower()) and not looks_like_host:
        raise node.refusal(f"runs {image}, a vendor's image or a routing program other than FRR; {_REPLACE_IT}")
    return NodeKind.HOST


def _is_configured(files: dict[str, NodeFile], lines: list[ExecLine]) -> bool:
    if any(re.fullmatch(rf"{FRR_FOLDER}/(?!vtysh)\w+\.conf", path) for path in files):
        return True
    return runs_vtysh(files, lines) or FRR_CONF.encode() in commands_run(files, lines)
