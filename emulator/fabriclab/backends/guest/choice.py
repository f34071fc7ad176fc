"""Finding the installed guest kernels, and choosing which kernel runs a lab."""

import os
import platform
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ...common.text import listed
from ...model.errors import FabriclabError, InputError
from ..base import BackendOptions, Requirement
from ..features import FEATURES, MACSEC, NFTABLES, SEARCH_PATH, has, lacking

UML, QEMU = "User-Mode Linux", "QEMU"
ROOTS = "FABRICLAB_GUESTS"
"""The variable that names the folders to look in, for packages that were unpacked and not installed."""

_INSTALL = {
    UML: "`sudo apt-get install user-mode-linux kmod`",
    QEMU: "`sudo apt-get install qemu-system-x86 linux-image-amd64 busybox-static kmod`",
}
_NOT_IN_UML = {NFTABLES, "WireGuard"}


@dataclass(frozen=True)
class Guest:
    name: str
    kernel: Path
    modules: Path
    """The folder that has modules.dep. Its name is the kernel's release."""

    @cached_property
    def _module_names(self) -> set[str]:
        listings = (self.modules / name for name in ("modules.dep", "modules.builtin"))
        text = "\n".join(file.read_text() for file in listings if file.exists())
        return set(re.findall(r"([\w-]+)\.ko", text))

    def has(self, feature: str) -> bool:
        return FEATURES[feature].module in self._module_names


def program(name: str) -> str | None:
    return shutil.which(name, path=SEARCH_PATH)


def installed_guests() -> list[Guest]:
    """The faster kind first, and of one kind the latest release first."""
    if not program("modprobe") or platform.machine() != "x86_64":
        return []
    roots = [Path(each).absolute() for each in os.environ.get(ROOTS, "/").split(os.pathsep) if each]
    guests = [
        Guest(UML, root / "usr/bin/linux.uml", modules)
        for root in roots
        for modules in _releases(root / "usr/lib/uml/modules")
    ]
    if program("qemu-system-x86_64") and program("busybox"):
        ordinary = (
            Guest(QEMU, root / f"boot/vmlinuz-{modules.name}", modules)
            for root in roots
            for modules in _releases(root / "lib/modules")
        )
        guests += [each for each in ordinary if {"9p", "9pnet_virtio"} <= each._module_names]
    return [each for each in guests if os.access(each.kernel, os.R_OK)]


def _releases(folder: Path) -> list[Path]:
    found = (file.parent for file in folder.glob("*/modules.dep"))
    return sorted(found, key=lambda each: [*map(int, re.findall(r"\d+", each.name))], reverse=True)


def choose_guest(options: BackendOptions, needs: Collection[str], *, encrypted: bool = False) -> Guest | None:
    """The guest that is to run the lab, or None for the machine's own kernel.

    A lab with `encrypted` links runs without MACsec too, but gets a guest that has it if there is a choice.
    """
    if options.kernel not in ("auto", "host", "guest"):
        raise InputError(f"there is no kernel named {options.kernel!r}; choose auto, host or guest")
    if options.kernel == "guest" and options.name != "netns":
        raise InputError("containers share the machine's kernel; --kernel guest needs --backend netns")
    missing = [] if options.attach else lacking(needs)
    if not missing and options.kernel != "guest":
        return None
    lack = f"the lab needs {listed(missing)}, which this machine's kernel lacks"
    if options.name != "netns":
        raise FabriclabError(f"{lack}\n  try: {_load(missing)}, or --backend netns, which can use a guest kernel")
    if options.kernel == "host":
        raise FabriclabError(f"{lack}\n  try: {_load(missing)}, or leave out --kernel host to use a guest kernel")
    guests = installed_guests()
    able = [guest for guest in guests if all(map(guest.has, needs))]
    if able:
        return next((each for each in able if encrypted and each.has(MACSEC) and each.has(NFTABLES)), able[0])
    absent = [name for name in FEATURES if name in needs and guests and not guests[0].has(name)]
    cause = f"{guests[0].name} lacks {listed(absent)}" if guests else "no guest kernel is installed"
    install = _INSTALL[QEMU if absent or _NOT_IN_UML & {*needs} else UML]
    if not missing:
        raise FabriclabError(f"the lab cannot run in a guest: {cause}\n  try: {install}")
    raise FabriclabError(f"{lack}, and {cause}\n  try: {_load(missing)}, or install a guest kernel: {install}")


def _load(features: Collection[str]) -> str:
    return f"`sudo modprobe -a {' '.join(dict.fromkeys(FEATURES[name].module for name in features))}`"


def kernel_requirements(*, with_guests: bool) -> Iterator[Requirement]:
    """For `doctor`: which kernel has each feature. None of them is needed by every lab."""
    guests = installed_guests() if with_guests else []
    for name in (name for name, feature in FEATURES.items() if feature.common):
        present, guest = has(name), next((each for each in guests if each.has(name)), None)
        if present:
            yield Requirement(name, "in this kernel", optional=True)
        elif present is None:
            needed = FEATURES[name].trial.split()[0]
            yield Requirement(name, "not tried", f"install `{needed}`, and allow user namespaces", optional=True)
        elif guest:
            yield Requirement(name, f"only in the guest kernel, {guest.name}", optional=True)
        else:
            install = f", or {_INSTALL[QEMU if name in _NOT_IN_UML else UML]}" if with_guests else ""
            yield Requirement(name, "not in this kernel", _load([name]) + install, optional=True)
    if with_guests:
        found = ", ".join(f"{guest.name} {guest.modules.name}" for guest in guests)
        yield Requirement("guest kernel", found or "not installed", None if guests else _INSTALL[UML], optional=True)
