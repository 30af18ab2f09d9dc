"""The check, tested by mutation: a shader that is broken so that it matters must be `wrong`."""

import random
from collections import Counter

import numpy as np
import pytest

from tests.helpers.harness import ROOT, SPECS, program_of, spec_of
from tests.helpers.mutants import MUTATIONS, mutants
from tests.helpers.random_specs import EXAMPLES
from wgslfuse.bench.check.accuracy import default_tolerance
from wgslfuse.bench.check.checking import faults_of, reference_for
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.compiler.kernels import FAMILIES
from wgslfuse.compiler.kernels.scan.family import ScanFamily
from wgslfuse.compiler.kernels.topk.family import TopKFamily
from wgslfuse.frontend.yaml.discovery import load_specs
from wgslfuse.runtime.executor import run_plan

AT_LEAST = {
    "dropped tail": 80,
    "wrong stride": 75,
    "missing epsilon": 10,
    "missing bias": 70,
    "swapped operand": 65,
}
"""Mutants that count: 300 in all."""
RARE = (ScanFamily, TopKFamily)


def matters(mutated, clean, tolerance):
    """Told from the unmutated shader's output alone, with none of the check's own code."""
    mutated, clean = np.float64(mutated), np.float64(clean)
    sizes = np.abs(clean)
    scale = np.maximum(sizes, np.median(sizes[sizes > 0]))
    return not (np.abs(mutated - clean) < 10 * tolerance * scale).all()


def judge(device, spec, dtype, kind, wanted):
    """Each mutant's family and description, and whether it was caught, if it counts."""
    program = program_of(spec, dtype, device.adapter.target)
    found = list(mutants(program, kind))
    if not found:
        return
    inputs = generate_inputs(program.fusion.graph)
    if kind == "missing epsilon":  # It shows only where it is not lost beside the data.
        first = next(name for name, array in inputs.items() if array.dtype.kind == "f")
        inputs[first] = inputs[first] / 1024
    reference = reference_for(program, inputs, spec.tolerance)
    clean = run_plan(device, program.plan, inputs, poison=True)
    assert not faults_of("fused", reference.compare(clean))
    case = program.case
    tolerance = spec.tolerance or default_tolerance(case.dtype)
    for family, change, broken in random.Random(str(case)).sample(found, min(wanted, len(found))):
        outputs = run_plan(device, broken.plan, inputs, poison=True)
        if any(matters(outputs[name], clean[name], tolerance) for name in clean):
            yield family, f"{case} {change}", bool(faults_of("fused", reference.compare(outputs)))


@pytest.mark.parametrize("kind", MUTATIONS)
def test_a_few_mutants_of_each_kind_are_caught(device, kind):
    [spec] = load_specs([ROOT / "benchmarks/field/channel_norm.yaml"])
    judged = list(judge(device, spec, "f32", kind, 3))
    assert judged
    assert not [change for _, change, is_caught in judged if not is_caught]


@pytest.mark.slow
@pytest.mark.parametrize("kind", MUTATIONS)
def test_no_mutant_of_any_example_is_missed(device, kind):
    specs = load_specs([SPECS, ROOT / "examples/plain_matmul.yaml", ROOT / "benchmarks/field"])
    assert {next(iter(spec.sizes)) for spec in specs} == {"small", "tiny"}
    cases = [(spec, dtype) for spec in specs for dtype in ("f32", "f16")]
    each = max(2, EXAMPLES // 20)  # With fewer, AT_LEAST is out of reach.
    judged = [mutant for case in cases for mutant in judge(device, *case, kind, each)]
    families = Counter(family for family, _, _ in judged)
    assert not [change for _, change, is_caught in judged if not is_caught]
    assert families.total() >= AT_LEAST[kind]
    # The others' kernels are too few for a sample to reach: test_scans_and_searches has them.
    if kind != "missing epsilon":
        assert families.keys() >= {family for family in FAMILIES if not isinstance(family, RARE)}


@pytest.mark.slow
@pytest.mark.parametrize("step", ["cumsum(x, 1)", "topk(x, 9)[1]"])
def test_scans_and_searches(device, step):
    spec = spec_of({"x": [5, 600]}, step)
    judged = [mutant for kind in MUTATIONS for mutant in judge(device, spec, "f32", kind, 3)]
    assert len(judged) >= 3 and all(isinstance(family, RARE) for family, _, _ in judged)
    assert not [change for _, change, is_caught in judged if not is_caught]
