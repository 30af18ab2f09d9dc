import numpy as np
import pytest

from tests.helpers.harness import dispatch_count, plan_of, program_of, spec_of

pytestmark = pytest.mark.sweep

X = np.arange(4 * 6 * 16).reshape(4, 6, 16)
VIEWS = {
    "x[1]": X[1],
    "x[-1, 2, 3]": X[-1, 2, 3],
    "x[..., :8]": X[..., :8],
    "x[..., 3:]": X[..., 3:],
    "x[::2, None, -5:99:3]": X[::2, None, -5:99:3],
    "transpose(x)": X.swapaxes(1, 2),
    "transpose(x, 0, 1)": X.swapaxes(0, 1),
    "permute(x, [2, 0, 1])": X.transpose(2, 0, 1),
    "reshape(transpose(x), [3, -1])[:, 1::5]": X.swapaxes(1, 2).reshape(3, -1)[:, 1::5],
    "concat([x, x[:1]])": np.concatenate([X, X[:1]]),
    "concat([-x[..., 8:], x[..., :8]], -1)": np.concatenate([-X[..., 8:], X[..., :8]], -1),
    "concat([x[..., :3], x, x[..., :2]], 2)": np.concatenate([X[..., :3], X, X[..., :2]], 2),
}


@pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
@pytest.mark.parametrize("view", VIEWS)
def test_views_pick_the_right_elements(form, view, fused):
    out = form.run({"x": X}, f"{view} + 1", fused=fused)
    assert out.shape == VIEWS[view].shape
    np.testing.assert_array_equal(out, VIEWS[view] + 1)


@pytest.mark.parametrize("view", VIEWS)
def test_views_fold_into_the_loads_of_a_reduction(f32, view):
    step = f"sum({view} * 2, -1)"
    assert dispatch_count(spec_of({"x": X.shape}, step)) == 1
    np.testing.assert_array_equal(f32.run({"x": X}, step), (VIEWS[view] * 2).sum(-1))


@pytest.mark.parametrize(
    ("step", "dispatches"),
    [
        ("relu(transpose(x)[::2])", 1),
        ("relu(reshape(x[1:], [-1]))", 1),
        ("relu(reshape(transpose(x), [-1]))", 2),
        ("relu(concat([x, x]))", 2),
        ("transpose(relu(x))", 2),
    ],
)
def test_unfused_views_are_free_unless_they_must_be_copied(step, dispatches):
    assert dispatch_count(spec_of({"x": [4, 6]}, step), fused=False) == dispatches


def test_aligned_slices_load_whole_words_and_count_only_what_they_read():
    spec = spec_of({"x": [4, 64]}, "silu(x[:, :16]) * x[:, 32:48]")
    [dispatch] = plan_of(spec, "f16").dispatches
    assert "gather" not in dispatch.source
    assert dispatch.bytes_moved == 3 * 4 * 16 * 2


def test_a_reduction_follows_the_memory_under_a_transpose():
    [kernel] = program_of(spec_of({"x": [64, 128]}, "sum(transpose(x), -1)")).kernels
    assert "across rows" in kernel.schedule


@pytest.mark.parametrize(
    ("shape", "axes"),
    [([64, 128], [1, 0]), ([131, 70], [1, 0]), ([3, 45, 3], [0, 2, 1]), ([9, 8, 70], [2, 1, 0])],
    ids=str,
)
def test_a_transpose_goes_in_tiles_and_misses_no_element(form, shape, axes):
    spec = spec_of({"x": shape, "b": [5]}, f"y = permute(x, {axes})", outputs=["y", "b"])
    assert "in tiles" in form.check(spec, [True]).kernels[0].schedule


def test_more_pieces_than_bindings(form):
    pieces = {f"p{i}": [i + 1] for i in range(20)}
    form.check(spec_of(pieces, f"concat([{', '.join(pieces)}])"))


@pytest.mark.parametrize(
    "step",
    [
        "reshape(transpose(_), [6, 10])",
        "tanh(concat([_[:, 1:], _[:, :1]], 1) + _)",
        "tanh(_ + reshape(transpose(_), [6, 10]))",
    ],
)
def test_a_tall_stack_of_views_does_not_blow_up(f32, step):
    plan = f32.check(spec_of({"x": [6, 10]}, *[step] * 24), [True]).plan
    assert sum(len(dispatch.source) for dispatch in plan.dispatches) < 200_000


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_stack(form, axis):
    x = np.arange(24.0).reshape(4, 6)
    result = form.run({"x": x}, f"stack([x, -x, x + 1], {axis})")
    np.testing.assert_array_equal(result, np.stack([x, -x, x + 1], axis))


def test_lanes_that_skip_or_repeat_elements_are_picked_from_whole_words(form):
    spec = spec_of({"x": [6, 64], "y": [6, 16]}, "x[:, 1::2] + reshape(stack([y, y], -1), [6, 32])")
    assert "gather" not in form.check(spec).plan.dispatches[0].source
