"""A seeded sweep against `scaled_dot_product_attention`, of the kernels and of the reference."""

import numpy as np
import pytest

from tests.helpers.attention import schedule_of, split_if_named
from tests.helpers.harness import graph_of, program_of, spec_for
from tests.helpers.random_specs import EXAMPLES
from wgslfuse.bench.check.error import max_error
from wgslfuse.graph.reference import evaluate
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.target import SUBGROUP_MATRIX

pytestmark = [pytest.mark.slow, pytest.mark.torch]

COUNTS = {
    "tiles": ([1, 2], [9, 31, 70], [1, 17, 33, 100]),
    "split tiles": ([1, 2], [9, 40], [70, 311]),
    "few queries": ([1, 2], [1, 2], [1, 19, 200]),
    "split few queries": ([1, 2], [1, 2], [53, 1025]),
    "a word to a thread": ([601], [1, 3], [1, 7]),
}
"""Those of the key heads, the queries and the keys that lead to each schedule."""
SIZES = [1, 3, 8, 13, 20, 40]
RARE_SIZES = [64, 127, 256]
OPTIONS = ["causal", "mask", "bias", "scale", "growing"]
PAIRS = max(EXAMPLES // 20, 1)


def drawn(schedule, seed, sizes):
    """Each option is on in one of two neighbouring seeds."""
    random = np.random.default_rng([seed // 2, list(COUNTS).index(schedule)])
    options = {name for name in OPTIONS if random.integers(2) == seed % 2}
    random = np.random.default_rng([seed, *random.integers(1000, size=1)])
    kv, t, s, d, dv, group = map(random.choice, (*COUNTS[schedule], sizes, sizes, [1, 2]))
    shapes = {
        "q": (kv * group, t, d),
        "k": (kv, s, d),
        "v": (kv, s, dv),
        "bias": (kv * group, 1, s),
    }
    arrays = {name: random.standard_normal(shape) for name, shape in shapes.items()}
    arrays["mask"] = random.random((t, s)) < np.linspace(1, 0, t)[:, None]
    if "growing" in options:  # Scores climb by about 60 from the first key to the last.
        arrays["q"][..., 0], arrays["k"][..., 0] = 4, np.linspace(0, 15 * d**0.5, s)
    used = {"q", "k", "v", *options}
    return {name: np.float16(array) for name, array in arrays.items() if name in used}, options


def by_pytorch(arrays, options, scale):
    import torch

    q, k, v = (torch.tensor(np.float64(arrays[name])) for name in "qkv")
    t, s = q.shape[1], k.shape[1]
    may_see = np.tri(t, s, s - t if "causal" in options else s) * arrays.get("mask", 1)
    added = torch.tensor(np.where(may_see, np.float64(arrays.get("bias", 0)), -np.inf))
    attend = torch.nn.functional.scaled_dot_product_attention
    return attend(q, k, v, added, scale=scale, enable_gqa=True).numpy()


def compare(form, schedule, seed, sizes):
    arrays, options = drawn(schedule, seed, sizes)
    scale = 0.7 / arrays["q"].shape[-1] ** 0.5 if "scale" in options else None
    written = {"causal": "true", "mask": "mask", "bias": "bias", "scale": scale}
    given = "".join(f", {name}={value}" for name, value in written.items() if name in options)
    spec, expected = (
        spec_for(arrays, f"attention(q, k, v{given})"),
        by_pytorch(arrays, options, scale),
    )
    assert max_error(evaluate(graph_of(spec), arrays)["out"], expected) < 1e-5
    out, dtype = form.run_spec(spec, arrays)["out"], DType(form.dtype)
    assert max_error(out, expected, dtype) < dtype.storage.tolerance
    return program_of(spec, form.dtype, form.target)


@pytest.mark.products
@pytest.mark.parametrize("seed", range(2 * PAIRS))
@pytest.mark.parametrize("schedule", COUNTS)
def test_every_schedule_agrees(form, monkeypatch, schedule, seed):
    split_if_named(monkeypatch, schedule)
    program = compare(form, schedule, seed, SIZES)
    assert schedule_of(program) == schedule
    on_matrices = "tiles" in schedule and form.target.subgroup_matrix is not None
    assert (SUBGROUP_MATRIX in program.plan.required_features) == on_matrices


@pytest.mark.parametrize("seed", range(PAIRS))
@pytest.mark.parametrize("schedule", ["tiles", "few queries"])
def test_wide_heads_agree(form, schedule, seed):
    """Not on subgroup matrices, where a software driver takes minutes to compile one."""
    compare(form, schedule, seed, RARE_SIZES)
