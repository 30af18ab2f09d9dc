import cProfile
import pstats
from itertools import cycle, islice

import pytest

from tests.helpers.harness import (
    Harness,
    dispatch_count,
    plan_of,
    program_of,
    reason_codes,
    spec_of,
)
from wgslfuse.plan.limits import required_limits
from wgslfuse.plan.source import strip_comments
from wgslfuse.plan.target import WEB


def code_of(spec):
    [dispatch] = plan_of(spec).dispatches
    return strip_comments(dispatch.source)


def many(count):
    return {f"x{i}": [5] for i in range(count)}


@pytest.mark.filterwarnings("ignore:.*nothing uses")
def test_dead_code_is_dropped_with_the_inputs_that_only_it_reads():
    spec = spec_of({"x": [8], "unused": [8]}, "dead = exp(unused)", "y = -x")
    assert "exp" not in code_of(spec)
    assert [binding.buffer for binding in plan_of(spec).dispatches[0].bindings] == ["x", "y"]


def test_common_subexpressions_merge_only_when_fused():
    spec = spec_of({"x": [8]}, "exp(x + 1) * exp(x + 1)")
    assert code_of(spec).count("exp(") == 1
    assert dispatch_count(spec, fused=False) == 5


def test_constants_fold():
    spec = spec_of({"x": ["d"]}, "x * (d ** -0.5 + 1)", sizes={"d": 16})
    assert "* 1.25;" in code_of(spec)
    assert dispatch_count(spec, fused=False) == 1


@pytest.mark.parametrize(("inputs", "kernels"), [(7, 1), (8, 2), (13, 2), (14, 3), (40, 7)])
def test_splits_only_at_the_binding_limit(device, inputs, kernels):
    spec = spec_of(many(inputs), " + ".join(many(inputs)))
    plan = Harness(device, "f32", WEB).check(spec, [True]).plan
    assert len(plan.dispatches) == kernels
    assert required_limits(plan) == {}


def test_a_native_target_uses_the_adapter_s_bindings(f32):
    count = min(f32.target.max_bindings - 1, 20)
    program = f32.check(spec_of(many(count), " + ".join(many(count))), [True])
    assert len(program.plan.dispatches) == 1


def test_many_outputs_split_too(device):
    steps = [f"y{i} = _ * 1.5" for i in range(10)]
    spec = spec_of({"x": [9]}, *steps, outputs=[f"y{i}" for i in range(10)])
    assert len(Harness(device, "packed").check(spec).plan.dispatches) == 2


@pytest.mark.parametrize("shared", [" + ".join(many(7)), "softmax(x0 + x1 + x2 + x3 + x4)"])
def test_a_value_that_many_outputs_need_is_stored_and_not_redone(device, shared):
    steps = [f"y{i} = s * {i + 2}" for i in range(7)]
    spec = spec_of(many(7), f"s = {shared}", *steps, outputs=[f"y{i}" for i in range(7)])
    plan = Harness(device, "f32", WEB).check(spec, [True]).plan
    assert len(plan.dispatches) == 2
    assert plan.bytes_moved < plan_of(spec, fused=False).bytes_moved


def test_kernels_that_need_no_cut_between_them_say_why_they_are_apart():
    steps = [f"y{i} = -x{i}" for i in range(5)]
    program = program_of(spec_of(many(5), *steps, outputs=[f"y{i}" for i in range(5)]))
    first, second = program.fusion.groups
    assert (first.apart, reason_codes(program)) == (None, [])
    assert second.apart.code == "too-many-buffers"


def test_a_costly_value_that_every_layer_reads_is_stored_once():
    layers = {"repeat": 10, "ops": ["x = (x * angle) @ w"]}
    spec = spec_of({"x": [1, 8], "a": [8], "w": [8, 8]}, "angle = cos(a)", layers)
    program = program_of(spec)
    assert reason_codes(program).count("many-readers") == 1
    assert sum("cos" in dispatch.file for dispatch in program.plan.dispatches) == 1


def test_a_cut_says_why():
    program = program_of(spec_of(many(8), " + ".join(many(8))))
    assert reason_codes(program) == ["binding-limit"]


def test_temporaries_share_buffers_when_their_lives_do_not_overlap():
    plan = plan_of(spec_of({"x": [8]}, *["exp"] * 9), fused=False)
    assert len(plan.with_role("temp")) == 2


@pytest.mark.parametrize("op", ["conv2d({}, k)", "attention({0}, {0}, {0})"])
@pytest.mark.parametrize(("pins", "stored"), [({}, "f16"), ({"a": "bf16"}, "bf16")])
def test_an_op_that_ends_in_a_reshape_is_stored_as_any_other(op, pins, stored, device):
    steps = f"a = {op.format('x')}", op.format("a")
    spec = spec_of({"x": [1, 8, 16, 16], "k": [8, 8, 3, 3]}, *steps, temporaries=pins)
    program = Harness(device, "packed").check(spec)
    assert {str(temp.dtype) for temp in program.fusion.stored.values() if temp.role == "temp"} == {
        stored
    }


def test_an_output_may_be_an_input_or_another_output(form):
    outputs = form.run({"p": [1, 2], "g": [3, 4]}, "p = p - g", "q = p", outputs=["p", "q", "g"])
    assert {name: values.tolist() for name, values in outputs.items()} == {
        "p": [-2, -2],
        "q": [-2, -2],
        "g": [3, 4],
    }


def test_a_long_chain_needs_no_recursion():
    spec = spec_of({"x": [8]}, *["_ * 0.5 + 1"] * 1000)
    assert dispatch_count(spec) == 1
    assert dispatch_count(spec_of({"x": [8]}, " + ".join(["x"] * 600))) == 1


def test_only_comments_hold_users_names():
    plain = spec_of({"a": [8], "b": [8]}, "c = a * b")
    odd = spec_of({"loop": [8], "größe": [8]}, "main = loop * größe", name="x {{dtype}} #if")
    assert code_of(plain).split() == code_of(odd).split()
    assert "// x {{dtype}} #if/default/f32" in plan_of(odd).dispatches[0].source


CHAINS = {
    "elementwise": ["tanh", "_ * 0.5 + x"],
    "rows": ["softmax", "_ * 2 + x", "rms_norm"],
    "short rows": ["mean(_, 1, true) - _"],
    "views": ["transpose", "_ + x"],
}


@pytest.mark.parametrize(("kind", "fused"), [(kind, True) for kind in CHAINS] + [("views", False)])
def test_planning_takes_steps_in_proportion_to_the_chain(kind, fused):
    def calls(count):
        spec = spec_of({"x": [8, 8]}, *islice(cycle(CHAINS[kind]), count))
        with cProfile.Profile() as profile:
            plan_of(spec, fused=fused)
        return pstats.Stats(profile).total_calls

    assert calls(200) < 5.5 * calls(40)


def test_a_chain_of_2000_ops_needs_no_recursion(f32):
    steps = islice(cycle(["_ + 1", "transpose", "abs", "transpose"]), 2000)
    assert f32.run({"x": [[0, 1], [2, 3]]}, *steps).tolist() == [[500, 501], [502, 503]]


@pytest.mark.slow
def test_kernels_do_not_each_redo_a_long_chain_for_its_many_outputs(form):
    steps = [f"v{i} = tanh(_) + 0.5" for i in range(120)]
    spec = spec_of({"x": [9]}, *steps, outputs=[f"v{i}" for i in range(3, 120, 4)])
    program = program_of(spec, form.dtype)
    form.check_program(program)
    assert sum(len(group.nodes) for group in program.fusion.groups) < 1.5 * 2 * len(steps)
