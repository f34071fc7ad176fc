"""Choosing a backend by name. Each is imported only when it is used."""

from ..model.errors import InputError
from .base import Backend, BackendOptions
from .containerlab.deployment import remove_abandoned_labs

__all__ = ["create_backend", "remove_abandoned_labs"]


def create_backend(options: BackendOptions) -> Backend:
    if options.name == "netns":
        from .netns.backend import NetnsBackend

        return NetnsBackend(options)
    if options.name == "containerlab":
        from .containerlab.backend import ContainerlabBackend

        return ContainerlabBackend(options)
    raise InputError(f"there is no backend named {options.name!r}; choose netns or containerlab")
