"""Reading /etc/frr/daemons. It is shell code, so it is parsed and never run."""

import re
import shlex

# In starting order: a daemon that finds mgmtd or zebra missing only tries again after a pause.
FRR_DAEMONS = (
    *("mgmtd", "zebra", "staticd", "bfdd", "bgpd", "ripd", "ripngd", "ospfd", "ospf6d", "isisd", "babeld"),
    *("pimd", "pim6d", "ldpd", "nhrpd", "eigrpd", "sharpd", "pbrd", "fabricd", "vrrpd", "pathd"),
)
ALWAYS_ON = ("mgmtd", "zebra", "staticd")

_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export[ \t]+)?(\w+)=("[^"]*"|'[^']*'|[^\s;]*)""", re.MULTILINE)
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
# A variable that doubles itself on each line would fill the memory.
_MAX_USES, _MAX_CHARACTERS = 16, 4096
_PLATFORM_OPTION = re.compile(
    r"(?:-M ?|--module[ =])(?:\w+_)?(?:snmp|fpm|fpm_\w+|cumulus_mlag|grpc|sysrepo|confd)(?:\.so)?(?::.*)?"
    r"|--asic-offload(?:=.*)?"
)


def without_platform(options: list[str]) -> tuple[list[str], list[str]]:
    """The options to start a daemon with, and those that tie it to a switch's chip or management software."""
    kept: list[str] = []
    platform: list[str] = []
    words = iter(options)
    for word in words:
        option = [word, next(words, "")] if word in ("-M", "--module") else [word]
        if _PLATFORM_OPTION.fullmatch(" ".join(option)):
            platform.append(" ".join(option))
        else:
            kept += option
    return kept, platform


def enabled_daemons(text: str) -> dict[str, list[str]]:
    """The options of each daemon that FRR's own start script would run, in starting order."""
    settings = _settings(text)
    common = _words(settings.get("frr_global_options", ""))
    if profile := settings.get("frr_profile"):
        common += ["-F", profile]
    return {
        daemon: common + _words(settings.get(f"{daemon}_options", ""))
        for daemon in FRR_DAEMONS
        if daemon in ALWAYS_ON or settings.get(daemon, "") not in ("", "no", "0")
    }


def _settings(text: str) -> dict[str, str]:
    settings: dict[str, str] = {}
    for name, value in _ASSIGNMENT.findall(text):
        if not value.startswith("'"):
            value = _VARIABLE.sub(lambda use: settings.get(use[1], ""), value, count=_MAX_USES)[:_MAX_CHARACTERS]
        settings[name] = value[1:-1] if value.startswith(("'", '"')) else value
    return settings


def _words(options: str) -> list[str]:
    try:
        return shlex.split(options)
    except ValueError:
        return options.split()  # The daemon then names the option that it cannot read.
