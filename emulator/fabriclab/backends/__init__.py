"""Starting and stopping nodes. The harness adds faults, settling and observation, once for all backends."""

from typing import TYPE_CHECKING

from ..model.errors import InputError

if TYPE_CHECKING:
    from .base import Backend, BackendOptions


def create_backend(options: "BackendOptions") -> "Backend":
    """Import a backend only when it is chosen, because the Docker library is slow to load."""
    if options.name == "netns":
        from .netns.backend import NetnsBackend

        return NetnsBackend(options)
    if options.name == "containerlab":
        from .containerlab.backend import ContainerlabBackend

        return ContainerlabBackend(options)
    raise InputError(f"there is no backend named {options.name!r}; choose netns or containerlab")
