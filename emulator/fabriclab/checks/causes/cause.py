"""A root cause, as checks pass it between them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cause:
    """Symptoms with an equal cause become one finding, so its text names no symptom."""

    code: str
    cause: str
    advice: str | None = None
    nodes: tuple[str, ...] = ()
    """The culprits."""
