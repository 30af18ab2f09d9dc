"""The specs that ship."""

from dataclasses import replace

import pytest

import wgslfuse
from tests.helpers.harness import SPECS, dispatch_count

pytestmark = [pytest.mark.sweep, pytest.mark.products]

FOR_A_SHORTLIST = 2
DISPATCHES = {
    "adam_step": (1, 12),
    "adamw": (1, 15),
    "add_layer_norm": (1, 2),
    "add_rms_norm": (1, 2),
    "attention_scores": (1, 2),
    "batched_matvec": (1, 2),
    "bias_gelu": (1, 2),
    "cached_decode": (3, 4),
    "causal_attention": (1, 1),
    "chain8": (1, 8),
    "conv_relu": (1, 2),
    "decode_attention": (2, 6),
    "depthwise_hardswish": (1, 2),
    "embedding_norm": (1, 3),
    "image_normalize": (1, 3),
    "masked_softmax": (1, 3),
    "matmul_gelu": (1, 3),
    "matvec_relu": (1, 3),
    "mlp": (3, 9),
    "mse_loss": (2, 4),
    "q4_linear": (1, 1),
    "rgba_to_planes": (1, 4),
    "rope_half": (1, 7),
    "rope_interleaved": (1, 8),
    "swiglu": (1, 2),
    "swiglu_mlp": (3, 5),
    "topk_sampling": (6, 10),
    "vocab_log_softmax": (3, 4),
}
SLOW_TO_CHECK = ("attention_scores", "swiglu_mlp")


def test_every_spec_is_listed():
    assert {path.stem for path in SPECS.glob("*.yaml")} == set(DISPATCHES)


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.slow] * (n in SLOW_TO_CHECK)) for n in DISPATCHES]
)
@pytest.mark.parametrize("fused", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.crossed
def test_is_right_and_fuses(form, fused, name):
    program = form.check(wgslfuse.load(SPECS / f"{name}.yaml"), [fused])
    is_one_pass = "a query to a workgroup" in str([k.schedule for k in program.kernels])
    assert len(program.plan.dispatches) == DISPATCHES[name][0 if fused else 1] - is_one_pass


@pytest.mark.parametrize("name", DISPATCHES)
def test_the_large_size_takes_no_more_dispatches(form, name):
    spec = wgslfuse.load(SPECS / f"{name}.yaml")
    large = replace(spec, sizes={"large": spec.sizes["large"]})
    most = DISPATCHES[name][0] + FOR_A_SHORTLIST * ("topk" in name)
    assert dispatch_count(large, form.dtype, form.target) <= most
