"""Choosing a backend by name."""

from ..model.errors import InputError
from .base import Backend, BackendOptions


def create_backend(options: BackendOptions) -> Backend:
    if options.name == "netns":
        from .netns.backend import NetnsBackend

        return NetnsBackend(options)
    raise InputError(f"there is no backend named {options.name!r}; choose netns or containerlab")
