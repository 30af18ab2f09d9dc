"""The family in docs/extending.md needs nothing but its entries in two lists."""

import pytest

from tests.compiler.example_family.scan import CUMMAX, ScanFamily
from tests.helpers.harness import plan_of, program_of, reason_codes, spec_of
from wgslfuse.compiler.kernels import FAMILIES
from wgslfuse.graph.ops import _BY_PLAIN_NAME, OPS


@pytest.fixture
def cummax(monkeypatch):
    for table in (OPS, _BY_PLAIN_NAME):
        monkeypatch.setitem(table, "cummax", CUMMAX)


@pytest.fixture
def family(monkeypatch, cummax):
    for module in ("schedule", "generate"):
        families = (*FAMILIES, ScanFamily())
        monkeypatch.setattr(f"wgslfuse.compiler.passes.{module}.FAMILIES", families)


def test_other_ops_fuse_around_it(form, family):
    checked = form.check(spec_of({"x": [5, 37]}, "relu(cummax(x * 2))"))
    assert len(checked.plan.dispatches) == 1


def test_it_is_cut_from_other_families(f32, family):
    spec = spec_of({"x": [5, 37]}, "softmax(x)", "cummax", "transpose")
    assert len(f32.check(spec).plan.dispatches) == 3
    assert set(reason_codes(program_of(spec))) == {"other-family", "scan-order"}


def test_a_primitive_without_a_family_is_named(cummax):
    with pytest.raises(AssertionError, match="no kernel family takes <cummax"):
        plan_of(spec_of({"x": [5, 37]}, "cummax(x)"))
