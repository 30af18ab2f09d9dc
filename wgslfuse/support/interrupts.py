"""Ctrl-C, for a command that may be deep inside a driver's compiler.

Python raises `KeyboardInterrupt` only between its own steps, and one call to a driver can take
minutes. So a thread hears the signal too, and ends the process if it has not ended by itself.
Files are written so that they survive that.
"""

import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

GRACE_SECONDS = 1.0
"""For the command to tidy up."""

_SHOW_CURSOR = "\x1b[?25h"


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """After a Ctrl-C, the process ends with exit 1 and no traceback."""
    interrupted = threading.Event()

    def interrupt(*_: object) -> NoReturn:
        interrupted.set()
        sys.unraisablehook = lambda _: None  # It may strike in a finalizer or a callback.
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # A shell may turn it off.
        reader, writer = socket.socketpair()
        writer.setblocking(False)
        signal.set_wakeup_fd(writer.detach())
        signal.signal(signal.SIGINT, interrupt)
        threading.Thread(target=_watch, args=[reader], daemon=True).start()
    try:
        yield
    finally:
        if interrupted.is_set():  # Whatever it became on the way, and with no wait for the device.
            _abort(is_announced=isinstance(sys.exception(), SystemExit))


def _watch(signals: socket.socket) -> None:
    while signals.recv(1) != bytes([signal.SIGINT]):
        pass
    time.sleep(GRACE_SECONDS)
    _abort(is_announced=False)


def _abort(is_announced: bool) -> NoReturn:
    with suppress(OSError):
        if not is_announced:
            os.write(2, f"{_SHOW_CURSOR * os.isatty(2)}\nAborted!\n".encode())
    os._exit(1)
