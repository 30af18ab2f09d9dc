"""The graphs that `benchmarks/cliffs.py` draws."""

import importlib
import math
from collections import Counter

import pytest

from tests.helpers.harness import ROOT, program_of


@pytest.fixture
def draw_cases(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module("cliff_cases").draw_cases


@pytest.mark.no_device
def test_a_run_is_seeded_and_has_large_cases_of_each_kind(draw_cases):
    cases = list(draw_cases(5, 60, 64 << 20))
    assert cases == list(draw_cases(5, 60, 64 << 20)) != list(draw_cases(6, 60, 64 << 20))
    assert list(Counter(case.kind for case in cases).values()) == [20, 20, 20]
    for case in cases:
        shape = case.inputs["x"]
        assert case.x_dtype.bytes_for(math.prod(shape)) >= 64 << 20
        assert case.kind != "odd last axis" or shape[-1] % 2
        assert (case.kind == "permuted") == any("permute" in step for step in case.steps)


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize("seed", range(4))
def test_small_cases_are_right(form, draw_cases, seed):
    for case in draw_cases(seed, 9, 100_000):
        form.check_program(program_of(case.spec, form.dtype, form.target))
