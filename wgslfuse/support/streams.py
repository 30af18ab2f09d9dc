"""Standard streams that are closed, or that cannot be written."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wgslfuse.support.errors import InputError

_MODES = {"stdin": "r", "stdout": "w", "stderr": "w"}


@contextmanager
def guarding_streams() -> Iterator[None]:
    """A closed stream acts as the null device. One that fails ends the command with exit 2."""
    for name, mode in _MODES.items():  # In order, so that each takes its own descriptor back.
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: PTH123, SIM115
    try:
        yield
    except OSError as error:  # From printing help or an error: commands report their own.
        with suppress(OSError):
            print(f"error: {error.strerror}", file=sys.stderr)
        raise SystemExit(InputError.exit_code) from None
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:  # Or Python would try again as it ends, and complain.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
