"""What the tests share: making small specs, and running them in each storage form."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from wgslfuse.bench.check.accuracy import Reference
from wgslfuse.bench.check.checking import check_program
from wgslfuse.bench.check.data import generate_inputs
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.frontend.arguments import bind_arguments
from wgslfuse.frontend.yaml.reader import parse_spec
from wgslfuse.graph.reference import Use
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.manifest import MANIFEST_FILE, plan_files
from wgslfuse.plan.target import DEFAULT_LIMITS, MATRIX_FEATURES, WEB, Limit, SubgroupMatrix
from wgslfuse.runtime.executor import run_plan

ROOT = Path(__file__).parents[2]
SPECS = ROOT / "specs"
ON_OPENGL = [pytest.mark.opengl, pytest.mark.slow]
FORMS = [
    pytest.param("f32"),
    pytest.param("f16", marks=pytest.mark.shader_f16),
    pytest.param("packed"),
    pytest.param("packed", marks=ON_OPENGL, id="packed-opengl"),
]
ON_MATRICES = pytest.param("matrices", marks=[pytest.mark.dawn, pytest.mark.slow])
WITH_TENSOR_CORES = replace(
    WEB,
    features=MATRIX_FEATURES,
    limits=DEFAULT_LIMITS
    | {Limit.STORAGE_BUFFERS: 16, Limit.WORKGROUP_BYTES: 48 << 10}
    | dict.fromkeys([Limit.INVOCATIONS, Limit.WORKGROUP_X], 1024),
    subgroup_matrices=(SubgroupMatrix(16, 16, 16, 32),),
)
"""What Dawn offers on a large NVIDIA card, for tests of plans alone."""


def spec_of(inputs, *ops, **keys):
    return parse_spec(json.dumps({"inputs": inputs, "ops": ops, **keys}, ensure_ascii=False))


def spec_for(arrays, *ops, **keys):
    return spec_of({name: np.shape(values) for name, values in arrays.items()}, *ops, **keys)


def first_case(spec, dtype="f32"):
    return spec.case(next(iter(spec.sizes)), DType(dtype))


def graph_of(spec, dtype="f32"):
    return spec.graph(first_case(spec, dtype))


def program_of(spec, dtype="f32", target=WEB, fused=True):
    return compile_graph(graph_of(spec, dtype), first_case(spec, dtype), target, fused=fused)


def manifest(plan):
    return json.loads(plan_files(plan)[MANIFEST_FILE])


def plan_of(*arguments, **keywords):
    return program_of(*arguments, **keywords).plan


def dispatch_count(*arguments, **keywords):
    return len(plan_of(*arguments, **keywords).dispatches)


def reason_codes(program):
    return [reason.code for reason in program.fusion.cuts.values()]


def fresh_process(*arguments, cwd=None, **environment):
    """Python in a new process, with no driver cache placed yet."""
    inherited = {key: value for key, value in os.environ.items() if "SHADER" not in key}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=cwd,
        env=inherited | {key: str(value) for key, value in environment.items()},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def browser():
    return shutil.which("google-chrome") or shutil.which("chromium")


class Harness:
    """Runs specs on the adapter, in f32, or in f16: with `shader-f16`, packed, or through Dawn."""

    def __init__(self, device, form, target=None):
        self.device = device
        self.dtype = "f32" if form == "f32" else "f16"
        self.target = target or (WEB if form == "packed" else device.adapter.target)
        self.rtol = 1e-4 if form == "f32" else 2e-3

    def run(self, arrays, *ops, fused=True, **keys):
        """The outputs for these arrays: the one output, or all by name."""
        outputs = self.run_spec(spec_for(arrays, *ops, **keys), arrays, fused)
        return outputs if "outputs" in keys else next(iter(outputs.values()))

    def run_spec(self, spec, arrays, fused=True):
        call = bind_arguments(spec, arrays, self.dtype, {})
        plan = compile_graph(call.graph, call.case, self.target, fused=fused).plan
        return run_plan(self.device, plan.at(call.values), call.inputs, poison=True)

    def check(self, spec, plans=(True, False)):
        """Holds the fused and the unfused plan to the reference, and gives the first program."""
        programs = [program_of(spec, self.dtype, self.target, fused) for fused in plans]
        for program in programs:
            self.check_program(program)
        return programs[0]

    def check_at(self, spec, program, **values):
        """Holds one build to the reference, at other values of its dynamic dims."""
        plan = program.plan.at(values)
        graph = spec.graph(plan.case)
        twins = dict(zip(program.fusion.graph.nodes(), graph.nodes(), strict=True))
        twins |= {Use(n, o): Use(twins[n], twins[o]) for n in list(twins) for o in n.operands}
        rounding = {twins[node]: dtype for node, dtype in program.fusion.rounding.items()}
        inputs = generate_inputs(graph)
        outputs = run_plan(self.device, plan, inputs, poison=True)
        deviations = Reference(graph, inputs, rounding, plan.case.dtype, None).compare(outputs)
        assert not [str(d) for d in deviations if d.is_wrong], values

    def check_program(self, program):
        deviations = check_program(self.device, program, generate_inputs(program.fusion.graph))
        assert not [str(d) for d in deviations if d.is_wrong]
