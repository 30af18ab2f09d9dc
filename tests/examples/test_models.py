"""The example models: at their test sizes, in their plans, and with their real weights."""

import json
import sys

import numpy as np
import pytest

import wgslfuse
from tests.helpers.harness import WITH_TENSOR_CORES, fresh_process
from tests.helpers.models import MINILM, MODELS, RESNET18, SMOLLM2, download
from wgslfuse.bench.check.checking import prepare
from wgslfuse.bench.check.models import check_model
from wgslfuse.compiler.pipeline import compile_graph
from wgslfuse.plan.dtypes import DType

SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    "name",
    ["smollm2", *(pytest.param(n, marks=SLOW) for n in ("smollm2_q4", "minilm", "resnet18"))],
)
@pytest.mark.parametrize("plan", ["fused", pytest.param("unfused", marks=SLOW)])
@pytest.mark.sweep
@pytest.mark.crossed
def test_is_right_with_seeded_weights(form, plan, name):
    spec = wgslfuse.load(MODELS / f"{name}.yaml")
    trial = prepare(form.device, form.target, spec, spec.case("tiny", DType(form.dtype)))
    program = trial.programs[plan]
    kernels, drift = check_model(form.device, program, trial.inputs, trial.end_to_end, None)
    assert drift and not [str(d) for d in (*kernels, *drift) if d.is_wrong]


@SLOW
@pytest.mark.no_device
@pytest.mark.parametrize(
    ("name", "size", "most"),
    [("minilm", "query", 45), ("resnet18", "one", 30), ("smollm2", "decode", 185)],
)
def test_takes_few_dispatches(name, size, most):
    spec = wgslfuse.load(MODELS / f"{name}.yaml")
    case = spec.case(size, DType.F16)
    assert len(compile_graph(spec.graph(case), case, WITH_TENSOR_CORES).plan.dispatches) <= most


@SLOW
@pytest.mark.torch
@pytest.mark.parametrize(("dtype", "least"), [("f32", 0.9999), ("f16", 0.999)])
def test_minilm_embeds_as_transformers_does(dtype, least):
    from tokenizers import Tokenizer
    from torch import tensor
    from transformers import BertModel

    folder = download(MINILM, "tokenizer.json")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    theirs = BertModel.from_pretrained(folder).requires_grad_(False)
    model = wgslfuse.Model(MODELS / "minilm.yaml", folder, dtype)
    padded = ["Hello.", "Knead the dough, and let it rise until it has doubled.", "Ovens get hot."]
    for sentences in (["How do I bake bread?"], padded):
        encoded = tokenizer.encode_batch(sentences)
        ids, live = np.array([(row.ids, row.attention_mask) for row in encoded]).swapaxes(0, 1)
        hidden = theirs(tensor(ids), tensor(live)).last_hidden_state.numpy()
        expected = (hidden * live[..., None]).sum(1)
        found = model({"ids": ids, "live": live.astype(bool)})["embedding"]
        np.testing.assert_allclose(np.linalg.norm(found, axis=1), 1, atol=1e-3)
        assert min((found * expected).sum(1) / np.linalg.norm(expected, axis=1)) >= least
    assert not live.all()


@SLOW
@pytest.mark.torch
def test_smollm2_writes_what_transformers_does():
    from tokenizers import Tokenizer
    from torch import float32, tensor
    from transformers import LlamaForCausalLM

    folder = download(SMOLLM2, "tokenizer.json")
    text = "The three laws of motion, in plain words, are"
    prompt = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids
    theirs = LlamaForCausalLM.from_pretrained(folder, dtype=float32)
    written = theirs.generate(tensor([prompt]), do_sample=False, max_new_tokens=32)
    expected = written[0, len(prompt) :].tolist()
    assert len(expected) == 32
    del theirs

    model = wgslfuse.Model(MODELS / "smollm2.yaml", folder, "f32")
    for pieces in ([prompt], [prompt[:1], prompt[1:7], prompt[7:]]):
        model.reset()
        past, tokens = 0, []
        for ids in (*pieces, *[None] * 31):
            ids = ids or tokens[-1:]
            tokens.append(int(model({"ids": ids}, dims={"past": past})["next"]))
            past += len(ids)
        assert tokens[-32:] == expected


def resnet18_in_pytorch(weights, x):
    from torch.nn import functional as f

    def conv_norm(x, conv, norm, stride):
        w = weights[f"{conv}.weight"]
        statistics = ("running_mean", "running_var", "weight", "bias")
        x = f.conv2d(x, w, stride=stride, padding=w.shape[-1] // 2)
        return f.batch_norm(x, *(weights[f"{norm}.{name}"] for name in statistics))

    x = f.max_pool2d(conv_norm(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{layer}.{place}" for layer in range(1, 5) for place in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = conv_norm(x, f"{block}.conv1", f"{block}.bn1", 1 + halves).relu()
        if halves:
            x = conv_norm(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = (x + conv_norm(y, f"{block}.conv2", f"{block}.bn2", 1)).relu()
    return f.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])


@SLOW
@pytest.mark.torch
def test_resnet18_gives_pytorch_s_logits():
    from safetensors.torch import load_file
    from torch import tensor

    file = download(RESNET18) / "model.safetensors"
    images = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    expected = resnet18_in_pytorch(load_file(file), tensor(images)).numpy()
    found = wgslfuse.Model(MODELS / "resnet18.yaml", file, "f32")({"images": images})["logits"]
    assert expected.std() > 0.1
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-3)


PEAK = r"""
import json, re, sys, wgslfuse
from wgslfuse.api import model

def create_block(gpu, name, size, real=model.create_block):
    on_device.append(size)
    return real(gpu, name, size)

on_device, model.create_block = [], create_block
wgslfuse.Model(sys.argv[1], sys.argv[2], "f16")
# getrusage would count the peak of the process that started this one.
peak = re.search(r"VmHWM:\s*(\d+) kB", open("/proc/self/status").read())[1]
print(json.dumps([int(peak) * 1024, sum(on_device)]))
"""


@SLOW
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.torch
def test_a_model_loads_in_less_than_twice_its_checkpoint():
    """A software adapter's buffers are in the host's memory too, and are set aside."""
    file = download(SMOLLM2) / "model.safetensors"
    done = fresh_process("-c", PEAK, MODELS / "smollm2.yaml", file)
    assert done.returncode == 0, done.stderr
    peak, on_device = json.loads(done.stdout)
    assert peak - on_device < 2 * file.stat().st_size
