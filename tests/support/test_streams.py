"""The real command, with standard streams that are closed or cannot be written."""

import os
import subprocess
import sys

import pytest

pytestmark = [
    pytest.mark.no_device,
    pytest.mark.skipif(sys.platform != "linux", reason="/dev/full"),
]

FULL = "error: No space left on device\n"


def shell(line, **streams):
    command = ["sh", "-c", f'"$0" -m wgslfuse {line}', sys.executable]
    environment = {**os.environ, "PYTHONUNBUFFERED": ""}
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, **streams}
    done = subprocess.run(command, text=True, env=environment, timeout=60, check=False, **streams)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("line", "code", "errors"),
    [
        ("ops >&-", 0, ""),
        ("explain specs/swiglu.yaml --target web --json <&- >&- 2>&-", 0, ""),
        ("init a.txt 2>&-", 2, ""),
        ("init a.txt 2>/dev/full", 2, ""),
        ("ops >/dev/full", 2, FULL),
        ("--help >/dev/full", 2, FULL),
    ],
)
def test_there_is_no_traceback(line, code, errors):
    assert shell(line) == (code, errors)


@pytest.mark.parametrize("line", ["ops", "ops --json"])
def test_a_broken_pipe_ends_it_quietly(line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:  # noqa: PTH123
        assert shell(line, stdout=pipe) == (1, "")
