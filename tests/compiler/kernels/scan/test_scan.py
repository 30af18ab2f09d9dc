import pytest

from tests.helpers.harness import dispatch_count, program_of, spec_of

LINES = [
    ([1], 0),
    ([3, 1], 1),
    ([5, 7], 1),
    ([301, 13], 1),
    ([37, 77], 1),
    ([70, 64], 1),
    ([3, 1001], 1),
    ([2, 20000], 1),
    ([70001], 0),
    ([7, 5], 0),
    ([2, 30, 16], 1),
    ([3, 700, 3], 1),
    ([5000, 8], 0),
    ([2, 701, 19], 1),
]


@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "axis"), LINES, ids=str)
@pytest.mark.parametrize("dtype", [{}, {"dtype": "i32"}], ids=["floats", "integers"])
def test_a_running_sum_with_an_epilogue(form, shape, axis, dtype):
    spec = spec_of({"x": {"shape": shape, **dtype}}, f"cumsum(x - 0, {axis}) + x")
    form.check(spec, [True])


@pytest.mark.slow
@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "axis"), LINES, ids=str)
def test_every_setting_is_right(form, shape, axis):
    program = program_of(spec_of({"x": shape}, f"cumsum(x, {axis})"), form.dtype, form.target)
    for settings in program.writers[-1].candidates:
        kernel = program.writers[-1].write(settings)
        form.check_program(program.with_kernel(len(program.kernels) - 1, kernel))


@pytest.mark.crossed
@pytest.mark.parametrize(("shape", "axis"), [([3, "n"], 1), (["n", 8], 0), (["n", 5], 1)], ids=str)
def test_one_build_serves_every_length(form, shape, axis):
    keys = {"dynamic": {"n": [1, 40000]}, "sizes": {"n": 100}}
    spec = spec_of({"x": shape}, f"cumsum(x, {axis})", **keys)
    program = program_of(spec, form.dtype, form.target)
    for n in (1, 100, 8193, 40000):
        form.check_at(spec, program, n=n)


@pytest.mark.no_device
def test_elementwise_ops_join_its_kernel():
    assert dispatch_count(spec_of({"x": [512, 4096]}, "cumsum(exp(x), 1) > 0.9")) == 1


@pytest.mark.no_device
def test_few_long_lines_leave_no_threads_idle():
    last = program_of(spec_of({"x": [65536, 24]}, "cumsum(x, 0)")).plan.dispatches[-1]
    parts, threads_to_a_part = 65536 // 32, 24 // 4
    assert last.workgroups[0] * last.workgroup_size[0] == parts * threads_to_a_part
