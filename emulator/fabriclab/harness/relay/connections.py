"""Both ends of a client's connection to a supervisor in a guest.

A connection starts with one request, which may pass three standard streams, and ends with its answer. In the guest
those streams become pipes, or a terminal of the guest's own where the client's output is a terminal.
"""

import fcntl
import os
import signal
import socket
import termios
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from .. import protocol
from .line import CONTROL, Channel, Line, in_background
from .streams import PAGE_BYTES, Receiver, Sender

_INPUT_MODES, _OUTPUT_MODES, _LOCAL_MODES, _CHARACTERS = 0, 1, 3, 6
_MODES_BYTES, _WINDOW_BYTES = 64, 8


class Terminal(NamedTuple):
    modes: bytes
    window: bytes
    is_input: bool


class Opening(NamedTuple):
    """What the host tells the guest about a new connection."""

    verb: str
    payload: bytes
    channel: int
    streams: tuple[int, ...]
    """The channels for input, output and errors. The last is left out where errors go to the output."""
    terminal: Terminal | None


def forward_from_host(line: Line, client: socket.socket, request: protocol.Frame) -> None:
    """On the host: send a request into the guest, and give the client its answer."""
    channel, descriptors = line.open(), list(request.descriptors)
    if descriptors and os.path.sameopenfile(descriptors[1], descriptors[2]):
        os.close(descriptors.pop())  # One stream keeps the order of the two.
    streams = [line.open() for _ in descriptors]
    is_command = request.verb == "exec"
    with ExitStack() as until_answered:
        until_answered.callback(channel.close)
        screen = os.dup(descriptors[1]) if is_command and os.isatty(descriptors[1]) else None
        terminal = None if screen is None else until_answered.enter_context(_lending_terminal(descriptors[0], screen))
        numbers = tuple(each.number for each in streams)
        line.send(CONTROL, "open", protocol.pack(Opening(*request[:2], channel.number, numbers, terminal)))
        if descriptors:
            feeding = Sender(descriptors[0], streams[0], is_input=True)
            if is_command:
                until_answered.callback(feeding.stop)
        for descriptor, stream in zip(descriptors[1:], streams[1:], strict=True):
            Receiver(descriptor, stream)
        if is_command:
            in_background(_forward_signals, client.dup(), channel, None if screen is None else os.dup(screen))
        answer = channel.arrived.get()
    with suppress(OSError):
        protocol.send(client, *answer)
        client.shutdown(socket.SHUT_RDWR)


def _forward_signals(client: socket.socket, channel: Channel, screen: int | None) -> None:
    with client:
        while frame := protocol.receive(client):
            if screen is not None and int(frame.payload) == signal.SIGWINCH:
                with suppress(OSError):
                    channel.send("window", _window(screen))
            channel.send(frame.verb, frame.payload)
    channel.send("gone")
    if screen is not None:
        os.close(screen)


@contextmanager
def _lending_terminal(stdin: int, screen: int) -> Iterator[Terminal]:
    """Leave echo and line editing to the guest's terminal. Ctrl-C still reaches the client, which passes it on."""
    modes = fcntl.ioctl(screen, termios.TCGETS, bytes(_MODES_BYTES))
    terminal = Terminal(modes, _window(screen), os.path.sameopenfile(stdin, screen))
    try:
        if terminal.is_input:
            raw = termios.tcgetattr(screen)
            raw[_INPUT_MODES] &= ~(termios.ICRNL | termios.INLCR | termios.IGNCR)
            raw[_LOCAL_MODES] &= ~(termios.ECHO | termios.ECHONL | termios.ICANON | termios.IEXTEN)
            raw[_CHARACTERS][termios.VMIN], raw[_CHARACTERS][termios.VTIME] = 1, 0
            termios.tcsetattr(screen, termios.TCSANOW, raw)
        yield terminal
    finally:
        if terminal.is_input:
            with suppress(OSError):
                fcntl.ioctl(screen, termios.TCSETS, modes)
        os.close(screen)


def _window(terminal: int) -> bytes:
    return fcntl.ioctl(terminal, termios.TIOCGWINSZ, bytes(_WINDOW_BYTES))


def forward_in_guest(opening: Opening, channel: Channel, streams: Sequence[Channel], supervisor: socket.socket) -> None:
    """In the guest: make the request of the supervisor, and send its answer to the host."""
    ours, theirs = _ends(opening) if streams else ([], [])
    screen = os.dup(ours[1]) if opening.terminal else None
    feeding = Receiver(ours[0], streams[0], is_input=True) if streams else None
    outputs = [Sender(descriptor, stream) for descriptor, stream in zip(ours[1:], streams[1:], strict=True)]
    with supervisor:
        protocol.send(supervisor, opening.verb, opening.payload, (theirs + theirs[-1:])[:3])
        for descriptor in theirs:
            os.close(descriptor)
        if opening.verb == "exec":
            in_background(_pass_signals, channel, supervisor.dup(), screen)
        else:
            channel.close()
        answer = protocol.receive(supervisor)
    if feeding and opening.verb == "exec":
        feeding.stop()
        for output in outputs:
            output.flush()
    if answer:  # Without one the supervisor has ended, and so will the guest.
        channel.send(answer.verb, answer.payload)


def _ends(opening: Opening) -> tuple[list[int], list[int]]:
    """For each stream, the descriptor that we use and the one that the command gets."""
    ends = [os.pipe() for _ in opening.streams]
    fcntl.fcntl(ends[0][0], fcntl.F_SETPIPE_SZ, PAGE_BYTES)
    ends[0] = ends[0][::-1]
    if terminal := opening.terminal:
        master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TCSETS, terminal.modes)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, terminal.window)
        modes = termios.tcgetattr(slave)
        modes[_OUTPUT_MODES] &= ~termios.OPOST  # The client's terminal does that.
        termios.tcsetattr(slave, termios.TCSANOW, modes)
        for number in (0, 1) if terminal.is_input else (1,):
            for new, old in zip((master, slave), ends[number], strict=True):
                os.dup2(new, old, inheritable=False)
        os.close(master)
        os.close(slave)
    os.set_blocking(ends[0][0], False)
    return [ours for ours, _ in ends], [theirs for _, theirs in ends]


def _pass_signals(channel: Channel, supervisor: socket.socket, screen: int | None) -> None:
    with supervisor:
        while (message := channel.arrived.get()).verb != "gone":
            with suppress(OSError):
                if message.verb == "window" and screen is not None:
                    fcntl.ioctl(screen, termios.TIOCSWINSZ, message.payload)
                else:
                    protocol.send(supervisor, *message)
        supervisor.shutdown(socket.SHUT_WR)  # It then kills the command, and still answers.
    channel.close()
    if screen is not None:
        os.close(screen)
