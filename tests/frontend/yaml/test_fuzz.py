"""Any input gives a result or wgslfuse's own error.

`WGSLFUSE_FUZZ_MINUTES=10 pytest -s tests/frontend/yaml/test_fuzz.py` runs each fuzzer for that
long. Such a run also counts two seconds of CPU time on one input as a fault, and goes on after each
fault.
"""

import itertools
import os
import shutil
import signal
import time
import traceback
from collections import Counter

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import wgslfuse
from tests.helpers.fuzz_inputs import (
    EXAMPLES,
    SHADER_FILES,
    SHADER_VALUES,
    SPEC_FILES,
    expression_specs,
)
from wgslfuse.compiler.wgsl.preprocessor import trace
from wgslfuse.frontend.yaml.reader import load_spec, parse_spec
from wgslfuse.support.errors import CompileError, SpecError

pytestmark = [pytest.mark.no_device, pytest.mark.filterwarnings("ignore::wgslfuse.SpecWarning")]

MINUTES = float(os.environ.get("WGSLFUSE_FUZZ_MINUTES", 0))
EXAMPLES_A_ROUND = 100
MAX_SECONDS = 2
PACKAGE = wgslfuse.__path__[0]


class TooSlow(BaseException):
    pass


def fuzz(inputs, read, own_error):
    outcomes = Counter()

    def attempt(data):
        try:
            read(data)
            outcomes["read"] += 1
        except own_error as error:
            str(error).encode()  # It can be printed.
            outcomes["refused"] += 1

    if MINUTES:
        faults = long_run(inputs, attempt)
        print(f"\n{MINUTES:g} minutes: {dict(outcomes)}, faults: {dict(faults)}")
        assert not faults
    else:
        one_round(inputs, attempt, 0)
    assert outcomes["read"] and outcomes["refused"]


def one_round(inputs, attempt, number):
    @seed(number)
    @settings(max_examples=EXAMPLES_A_ROUND)
    @given(inputs)
    def run(data):
        attempt(data)

    run()


def long_run(inputs, attempt):
    """Counts faults by where they arose, and prints the first of each."""
    faults = Counter()

    def interrupt(*_):
        raise TooSlow

    def record(data):
        try:
            signal.setitimer(signal.ITIMER_PROF, MAX_SECONDS)
            attempt(data)
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            where = [frame.name for frame in frames if PACKAGE in frame.filename][-1:]
            kind = f"{type(error).__name__} in {''.join(where)}"
            if not faults[kind]:
                print(f"\n{kind}: {str(error)[:200]}\n{repr(data)[:1000]}", flush=True)
            faults[kind] += 1
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    signal.signal(signal.SIGPROF, interrupt)
    end = time.monotonic() + 60 * MINUTES
    for number in itertools.count():
        if time.monotonic() >= end:
            break
        one_round(inputs, record, number)
    return faults


def test_expressions():
    fuzz(expression_specs(), parse_spec, SpecError)


def test_spec_files(tmp_path):
    shutil.copy(EXAMPLES / "plain_matmul.wgsl", tmp_path)

    def read(data):
        (tmp_path / "spec.yaml").write_bytes(data)
        load_spec(tmp_path / "spec.yaml")

    fuzz(SPEC_FILES, read, SpecError)


def test_shader_files(tmp_path):
    def read(files):
        for name, data in zip(("main.wgsl", "part.wgsl"), files, strict=True):
            (tmp_path / name).write_bytes(data)
        trace(tmp_path / "main.wgsl", SHADER_VALUES)

    fuzz(st.tuples(SHADER_FILES, SHADER_FILES), read, CompileError)
