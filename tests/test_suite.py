"""The specs that ship."""

import pytest
from support import SPECS

import wgslfuse

DISPATCHES = {
    "adam_step": (1, 12),
    "bias_gelu": (1, 2),
    "chain8": (1, 8),
    "image_normalize": (1, 3),
    "swiglu": (1, 2),
}


def test_every_spec_is_listed():
    assert {path.stem for path in SPECS.glob("*.yaml")} == set(DISPATCHES)


@pytest.mark.parametrize("name", DISPATCHES)
def test_is_right_and_fuses(form, name):
    spec = wgslfuse.load(SPECS / f"{name}.yaml")
    programs = form.check(spec, [True]), form.check(spec, [False])
    assert tuple(len(program.plan.dispatches) for program in programs) == DISPATCHES[name]
