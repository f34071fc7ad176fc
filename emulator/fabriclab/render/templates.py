"""Rendering the policy library, with a user's own templates in front of it."""

import traceback
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, FileSystemLoader, PrefixLoader, StrictUndefined
from jinja2.sandbox import SandboxedEnvironment

from ..common.text import suggestion
from ..common.units import format_speed
from ..model.errors import InputError, Location, SettingError
from ..resources import POLICIES
from .router import RouterView


class Templates:
    """A user's `filters.j2` applies to every router, `leaf/filters.j2` to a role and `leaf1/filters.j2` to a node."""

    def __init__(self, folder: Path | None, selectors: set[str], **settings: object) -> None:
        self._folder = folder
        self._own = _own_templates(folder, selectors) if folder else set()
        self._environment = _environment(folder)
        self._environment.globals.update(settings)

    def render(self, name: str, router: RouterView) -> bytes:
        def policy_file(name: str) -> str:
            choices = (f"{router.name}/{name}", f"{router.role}/{name}", name)
            return next((choice for choice in choices if choice in self._own), f"bundled/{name}")

        try:
            template = self._environment.get_template(policy_file(name))
            return template.render(router=router, policy_file=policy_file).encode()
        except Exception as error:  # A user's template can raise anything.
            if not self._own:
                raise
            raise InputError(f"cannot render {name} for {router.name}: {error}", self._location(error)) from error

    def replaces_any_for(self, router: RouterView) -> bool:
        return any(own.rpartition("/")[0] in ("", router.name, router.role) for own in self._own)

    def _location(self, error: Exception) -> Location:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith(".j2")]
        return Location(frames[-1].filename, frames[-1].lineno) if frames else Location(str(self._folder))


def _own_templates(folder: Path, selectors: set[str]) -> set[str]:
    """A template that would never be used is a mistake. Those that start with `_` are the user's to include."""
    if not folder.is_dir():
        raise SettingError(f"{folder} is not a folder", "templates")
    bundled = sorted(path.name for path in POLICIES.glob("*.j2"))
    own = sorted(path.relative_to(folder) for path in folder.rglob("[!_.]*.j2"))
    for path in own:
        if path.name not in bundled:
            raise SettingError(f"{path} replaces no bundled template; {suggestion(path.name, bundled)}", "templates")
        if len(path.parts) > 1 and (selector := str(path.parent)) not in selectors:
            advice = suggestion(selector, sorted(selectors))
            raise SettingError(f"{path}: no node or role is called {selector!r}; {advice}", "templates")
    return set(map(str, own))


def _environment(folder: Path | None) -> Environment:
    bundled = PrefixLoader({"bundled": FileSystemLoader(POLICIES)})
    # The sandbox doubles the time to render, and the bundled templates alone need none.
    environment = (SandboxedEnvironment if folder else Environment)(
        loader=ChoiceLoader([bundled, FileSystemLoader([folder] if folder else [], encoding="utf-8-sig")]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # Folding constants takes a fifth of the time to compile, and saves none.
    )
    environment.filters["ip"] = lambda prefix: "ip" if _version(prefix) == 4 else "ipv6"
    environment.filters["speed"] = format_speed
    environment.tests["ipv"] = lambda prefix, version: _version(prefix) == version
    return environment


def _version(prefix: str) -> int:
    return 6 if ":" in prefix else 4
