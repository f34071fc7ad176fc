"""Declaring checks with `@check`, and finding those of a run: fabriclab's own, installed packages' and files'."""

import ast
import ctypes
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from inspect import unwrap
from itertools import takewhile
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

from ..common.secrets import hide_quoted, hide_secrets
from ..common.text import printable
from ..model.errors import InputError, Location

if TYPE_CHECKING:
    from .context import StepContext, Verdict

ENTRY_POINT_GROUP = "fabriclab.checks"

# The modules with fabriclab's own checks, in the order of the reports.
_EVERY_STEP = (
    "sessions", "config", "endpoints", "forwarding", "isolation", "ucmp", "aggregation", "load", "hardware",
    "lossless", "expectations", "packets", "convergence", "restoration",
)  # fmt: skip
_SOME_WORKFLOWS = ("redundancy", "restart")
_ABOUT_THE_RUN = ("observation", "release", "waivers", "coverage")

WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
"""The form of a check's name and of a finding's code."""

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)


@dataclass(frozen=True, eq=False)
class Check(Generic[Arguments, Result]):
    """A function that `@check` has named. Calling it calls the function."""

    name: str
    codes: tuple[str, ...] | None
    """None if it declares none, and so may give any code that is not fabriclab's own."""
    function: Callable[Arguments, Result]

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return self.function(*args, **kwargs)

    @property
    def location(self) -> Location | None:
        function = self.function.func if isinstance(self.function, partial) else self.function
        code = getattr(unwrap(function), "__code__", None)
        return Location(code.co_filename, code.co_firstlineno) if code else None


AnyCheck = Check[..., Any]
CheckSource = str | os.PathLike[str] | AnyCheck
"""The path of a Python file, or a function that has `@check`."""

# Set only while users' code loads, to notice a check whose Python name a later one takes over.
_declared: ContextVar[list[AnyCheck]] = ContextVar("declared")
# A module runs only once in a process, so a later load would not see what it declared.
_declared_on_import: WeakKeyDictionary[ModuleType, list[AnyCheck]] = WeakKeyDictionary()
_stdout_lock = RLock()
_libc = ctypes.CDLL(None)


def check(
    name: str, *, codes: Iterable[str] | None = None
) -> Callable[[Callable[Arguments, Result]], Check[Arguments, Result]]:
    """Make a function of a `Step` a check. It yields the step's `failure`, `warning` and `error` findings.

    With `codes`, a finding with any other code is an error, and a mistyped waiver is refused before the lab starts.
    """
    if not isinstance(name, str):
        raise InputError('a check needs a name: write @check("my-check")')
    if isinstance(codes, str):
        raise InputError(f"`codes` takes a list: write codes=[{codes!r}]")
    declared = None if codes is None else tuple(codes)
    for word in (name, *(declared or ())):
        if not isinstance(word, str) or not WORD.fullmatch(word):
            raise InputError(f"{word!r} cannot be a check's name or code: use up to 64 letters, digits and hyphens")

    def decorate(function: Callable[Arguments, Result]) -> Check[Arguments, Result]:
        made = Check(name, declared, function)
        _declared.get([]).append(made)
        return made

    return decorate


@dataclass(frozen=True)
class Checks:
    """The checks of one run. `Checks()` has only fabriclab's own."""

    users: tuple[AnyCheck, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """Of the users' checks."""
        return tuple(each.name for each in self.users)


def lab_checks() -> "list[Check[[StepContext], Verdict]]":
    """fabriclab's own checks that run on every step."""
    return _built_in(_EVERY_STEP)


def built_in_checks() -> list[AnyCheck]:
    return _built_in((*_EVERY_STEP, *_SOME_WORKFLOWS, *_ABOUT_THE_RUN))


@lru_cache(maxsize=1024)
def built_in_code_like(code: str) -> str | None:
    """The code of fabriclab's own that this is, or that it is one typing slip away from."""
    codes = sorted({each for built_in in built_in_checks() for each in built_in.codes or ()})
    word = code.lower().replace("_", "-")
    return word if word in codes else next((each for each in codes if _one_slip_apart(word, each)), None)


def is_users_code(code: str) -> bool:
    return built_in_code_like(code) is None


def code_clash(code: str) -> str | None:
    """Why a user's check cannot have this code: its waiver would hide our findings, or look like a typing mistake."""
    if (ours := built_in_code_like(code)) is None:
        return None
    relation = "one of fabriclab's own" if ours == code else f"too like fabriclab's own {ours!r}"
    return f"the code {code!r} is {relation}; choose another"


def waivable_codes() -> list[str]:
    """Of fabriclab's own codes, those about the lab. Findings about the run itself cannot be waived."""
    return sorted({code for each in _built_in((*_EVERY_STEP, *_SOME_WORKFLOWS)) for code in each.codes or ()})


def load_checks(sources: Iterable[CheckSource] = ()) -> Checks:
    """fabriclab's own checks, those of installed packages, and those given. Each call runs the files afresh."""
    if isinstance(sources, str | os.PathLike) or callable(sources):
        raise InputError("give the checks as a list")
    points = sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name)
    found = [each for point in points for each in _from_entry_point(point)]
    files: set[Path] = set()
    for source in sources:
        if isinstance(source, Check):
            found.append(source)
        elif not isinstance(source, str | os.PathLike):
            what = getattr(source, "__name__", repr(source))
            raise InputError(f'{what} is neither the path of a file nor a function that has @check("name")')
        elif (path := Path(source).resolve()) not in files:
            files.add(path)
            found += _from_file(os.fspath(source))
    users = tuple(dict.fromkeys(found))
    if users:
        _refuse_clashes(users)
    return Checks(users)


@contextmanager
def printing_to_stderr() -> Iterator[None]:
    """For users' code: standard output may be carrying JSON. The lock keeps threads from restoring each other's.

    The descriptor is redirected too, because child processes and C libraries write to it directly.
    """
    with _stdout_lock, redirect_stdout(sys.stderr), ExitStack() as undo:
        _flush_stdout()
        with suppress(OSError):  # Either stream may be closed.
            saved = os.dup(1)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, 1)
            undo.callback(_flush_stdout)
            os.dup2(2, 1)
        yield


def _flush_stdout() -> None:
    """Python and the C library each have a buffer, which goes to wherever the descriptor points when it is flushed."""
    if sys.__stdout__:
        with suppress(OSError, ValueError):
            sys.__stdout__.flush()
    _libc.fflush(None)


def describe_exception(error: BaseException) -> str:
    """Without secrets or control characters. Users' code raised it, so even its `__str__` may fail."""
    if isinstance(error, InputError):
        return printable(hide_quoted(str(error)))
    if isinstance(error, SyntaxError):
        return printable(f"{type(error).__name__}: {error.msg}")
    return printable(hide_secrets("".join(traceback.format_exception_only(error)).strip()))


def last_line_in(file: str, error: BaseException) -> Location | None:
    """The innermost line of that file on the way to the error."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == file]
    if isinstance(error, SyntaxError) and error.filename == file and error.lineno:
        lines.append(error.lineno)
    return Location(file, lines[-1]) if lines else None


def _one_slip_apart(first: str, second: str) -> bool:
    """One letter was added, dropped or changed, or two neighbours were swapped."""
    same = len(list(takewhile(bool, map(str.__eq__, first, second))))
    a, b = first[same:], second[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or a == b[1::-1] + b[2:]


def _built_in(modules: Iterable[str]) -> list[AnyCheck]:
    found = (each for name in modules for each in _in_namespace(vars(import_module(f".{name}", __package__))))
    return list(dict.fromkeys(found))


def _in_namespace(namespace: Mapping[str, object]) -> list[AnyCheck]:
    return [value for value in namespace.values() if isinstance(value, Check)]


def _load(load: Callable[[], Result], what: str, file: str | None = None) -> tuple[Result, list[AnyCheck]]:
    """Run users' code, and also return each check that it declared on the way."""
    declared: list[AnyCheck] = []
    token = _declared.set(declared)
    try:
        with printing_to_stderr():
            return load(), declared
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        location = (last_line_in(file, error) or Location(file)) if file else None
        raise InputError(f"{what} did not load: {describe_exception(error)}", location) from error
    finally:
        _declared.reset(token)


def _from_file(file: str) -> list[AnyCheck]:
    if not Path(file).is_file():
        raise InputError("there is no such file of checks", Location(file))
    namespace, declared = _load(partial(runpy.run_path, file, run_name="fabriclab_checks"), "the checks", file)
    own = (each for each in declared if each.location is None or each.location.file == file)
    found = list(dict.fromkeys((*own, *_in_namespace(namespace))))
    for function in _undecorated(file):
        cause = f'nothing runs the function {function.name}: put @check("name") above it, or remove it'
        raise InputError(cause, Location(file, function.lineno))
    if not found:
        raise InputError('the file has no check: put @check("name") above a function of a step', Location(file))
    return found


def _undecorated(file: str) -> Iterator[ast.FunctionDef]:
    """Functions that look like checks, have no decorator, and that the file never mentions again."""
    try:
        tree = ast.parse(Path(file).read_bytes())
    except (SyntaxError, ValueError):
        raise InputError("a file of checks must be Python source", Location(file)) from None
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and not node.decorator_list and node.name not in used:
            methods = {each.attr for each in ast.walk(node) if isinstance(each, ast.Attribute)}
            if [each.arg for each in node.args.args] == ["step"] or "failure" in methods:
                yield node


def _from_entry_point(point: EntryPoint) -> list[AnyCheck]:
    what = f"the {ENTRY_POINT_GROUP} entry point {point.name!r} ({point.value})"
    target, declared = _load(point.load, what)
    if isinstance(target, Check):
        return [target]
    modules = list(_with_submodules(target)) if isinstance(target, ModuleType) else []
    found = [each for module in modules for each in _in_namespace(vars(module))]
    if not found:
        raise InputError(f'{what} has no check: it must name a function that has @check("name"), or its module')
    files = {getattr(module, "__file__", None) for module in modules}
    for each in _declared_on_import.setdefault(modules[0], declared):
        if each not in found and each.location and each.location.file in files:
            raise InputError(
                f"the check {each.name!r} would never run: give its function a name of its own", each.location
            )
    return found


def _with_submodules(package: ModuleType) -> Iterator[ModuleType]:
    """Those that have been imported, also where a function has taken over the submodule's name in the package."""
    yield package
    yield from (
        module for name, module in sorted(sys.modules.items()) if module and name.startswith(f"{package.__name__}.")
    )


def _refuse_clashes(users: Iterable[AnyCheck]) -> None:
    names = {each.name for each in built_in_checks()}
    seen: dict[str, AnyCheck] = {}
    for each in users:
        if each.name in names:
            raise InputError(f"fabriclab has a check called {each.name!r}; choose another name", each.location)
        if (first := seen.setdefault(each.name, each)) is not each:
            raise InputError(f"there is already a check called {each.name!r}, at {first.location}", each.location)
        for clash in filter(None, map(code_clash, each.codes or ())):
            raise InputError(clash, each.location)
