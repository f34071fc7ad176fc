"""Errors that a user can act on. The command line prints them without a traceback and exits 2."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Location:
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


@dataclass(frozen=True)
class Origin:
    """The line of a user's file from which a generated line was translated."""

    file: str
    line: int
    text: str
    """That line, or for YAML and JSON the path of the setting with its value. It has no credential."""

    @property
    def location(self) -> Location:
        return Location(self.file, self.line)


class FabriclabError(Exception):
    """A command could not run."""


class InputError(FabriclabError):
    """A file or an argument is wrong."""

    def __init__(self, cause: str, location: Location | None = None) -> None:
        super().__init__(f"{location}: {cause}" if location else cause)
        self.cause = cause
        self.location = location


class SettingError(InputError):
    """A value in the lab file is wrong. The code that read the file turns `keys` into a line number."""

    def __init__(self, cause: str, *keys: str | int) -> None:
        super().__init__(cause)
        self.keys = keys
