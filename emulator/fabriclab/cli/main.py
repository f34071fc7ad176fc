"""The `fabriclab` command: how it starts, and how it ends on an error or Ctrl-C."""

import gc
import sys

_INTERRUPTED = 130


def main() -> None:
    gc.set_threshold(100_000)  # A large recording would spend a third of its time in the collector.
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:  # The imports are below this, so that it also covers them.
        sys.exit(_INTERRUPTED)


def _run(words: list[str]) -> None:
    from ..model.errors import FabriclabError
    from .deployed import attached
    from .output import tell

    # --debug may stand anywhere before the command that `exec` runs.
    ours = words.index("--") if "--" in words else len(words)
    try:
        match words:  # Typer's conversion of arguments would take a third of a plain `exec`'s time.
            case ["exec", lab, node, "--", _, *_] if not (lab[:1] == "-" or node[:1] == "-" or {*node} & {*"*?"}):
                sys.exit(attached(lab, None).exec(node, words[4:]))
        from ..common.forks import allow_forks
        from .app import app

        allow_forks()
        app([word for word in words[:ours] if word != "--debug"] + words[ours:], prog_name="fabriclab")
    except Exception as error:
        if "--debug" in words[:ours]:
            tell(_traceback(error))
        unforeseen = f"{type(error).__name__}: {error}\nThis is a fault in fabriclab; --debug shows where."
        tell(f"error: {error if isinstance(error, FabriclabError) else unforeseen}")
        sys.exit(2)


def _traceback(error: BaseException) -> str:
    """Without the exceptions' messages, since a parser's quotes the user's text, passwords included."""
    import traceback

    cause = error.__cause__ or error.__context__
    frames = "".join(traceback.format_tb(error.__traceback__))
    earlier = f"{_traceback(cause)}\n\n" if cause else ""
    return f"{earlier}Traceback (most recent call last):\n{frames}{type(error).__name__}"
