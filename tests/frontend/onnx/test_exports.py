"""Models as PyTorch's two exporters write them, and one as its publisher ships it."""

from pathlib import Path

import numpy as np
import pytest

import wgslfuse
from tests.helpers.exports import ARCHITECTURES, export, inputs_for, network
from tests.helpers.harness import WITH_TENSOR_CORES
from tests.helpers.models import MODELS
from tests.helpers.onnx_models import Imported, cosine
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.plan.dtypes import DType

pytestmark = [pytest.mark.slow, pytest.mark.torch]

NAMED_OPS = {
    "bert": {"attention", "layer_norm", "gelu"},
    "gpt2": {"attention", "layer_norm", "gelu"},
    "llama": {"attention", "rms_norm", "silu"},
    "vit": {"attention", "layer_norm", "gelu", "conv2d"},
    "resnet": {"conv2d", "max_pool2d"},
    "convnext": {"conv2d", "layer_norm", "gelu"},
}


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize("opset", [14, 20])
@pytest.mark.crossed
def test_an_export_agrees_with_onnx_runtime(name, opset, tmp_path):
    check_export(name, opset, tmp_path)


def test_an_export_with_onnx_s_own_attention_does_too(tmp_path):
    check_export("gpt2", 23, tmp_path)


def check_export(name, opset, folder):
    net = network(name)
    path = export(net, example := inputs_for(net), folder / "net.onnx", opset)
    imported = Imported(path, folder, batch=4, **{"length": 32} if "input_ids" in example else {})
    ops = {
        node.op_name for node in imported.spec.graph(imported.spec.case("usual", DType.F32)).nodes()
    }
    assert NAMED_OPS[name] <= ops and ops.isdisjoint({"softmax", "erf", "isnan", "matmul"})
    for batch, length in [(1, 1), (3, 7)]:
        imported.check(**(inputs := inputs_for(net, batch, length)))
    assert cosine(imported.run(inputs, "f16")["out"], imported.expected(inputs)["out"]) > 0.999


@pytest.fixture(scope="module")
def minilm():
    from huggingface_hub import hf_hub_download

    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return Imported(path, None, batch_size=32, sequence_length=512)


def test_minilm_agrees_with_onnx_runtime_at_three_padded_shapes(minilm):
    weights = minilm.result.weights
    exact, halved = (wgslfuse.Model(minilm.spec, weights, dtype) for dtype in ("f32", "f16"))
    random = np.random.default_rng(0)
    for lengths, width in [([5], 8), ([17, 9, 2], 17), ([40, 33], 48)]:
        live = np.int64(np.arange(width) < np.array(lengths)[:, None])
        ids, kinds = (random.integers(0, n, live.shape) * live for n in (30522, 2))
        inputs = {"input_ids": ids, "attention_mask": live, "token_type_ids": kinds}
        [expected] = minilm.expected(inputs).values()
        np.testing.assert_allclose(exact(inputs)["last_hidden_state"], expected, rtol=0, atol=1e-4)
        assert cosine(halved(inputs)["last_hidden_state"], expected) > 0.999


@pytest.mark.no_device
def test_minilm_takes_no_more_dispatches_than_the_hand_written_spec(minilm):
    def dispatches(spec, size):
        case = spec.case(size, DType.F16)
        return len(compile_graph(spec.graph(case), case, WITH_TENSOR_CORES).plan.dispatches)

    by_hand = wgslfuse.load(MODELS / "minilm.yaml")
    assert dispatches(minilm.spec, "usual") <= dispatches(by_hand, "query")
