"""Real architectures at toy sizes, as PyTorch exports them."""

import warnings

import numpy as np

TEXT = {"vocab_size": 50, "hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
TEXT |= {"intermediate_size": 64, "max_position_embeddings": 40}
GPT = {"vocab_size": 50, "n_embd": 32, "n_head": 4, "n_layer": 2, "n_positions": 40}
PATCHES = {"image_size": 32, "patch_size": 8, "num_labels": 10}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 2], "num_labels": 10}

ARCHITECTURES = {
    "bert": ("BertModel", TEXT),
    "gpt2": ("GPT2LMHeadModel", GPT | {"use_cache": False}),
    "llama": ("LlamaForCausalLM", TEXT | {"num_key_value_heads": 2, "use_cache": False}),
    "vit": ("ViTForImageClassification", TEXT | PATCHES),
    "resnet": ("ResNetForImageClassification", STAGES | {"embedding_size": 8}),
    "convnext": ("ConvNextForImageClassification", STAGES | {"num_stages": 2}),
}
"""The class in `transformers`, and its config."""


def network(name):
    import torch
    import transformers

    kind, config = ARCHITECTURES[name]
    torch.manual_seed(0)
    kind = getattr(transformers, kind)
    net = kind(kind.config_class(**config)).eval()
    with torch.no_grad():  # Fresh gains are 1 and biases 0, which would hide a mistake.
        for tensor in net.parameters():
            tensor += 0.1 * torch.randn_like(tensor)
    return net


def inputs_for(net, batch=2, length=9, side=32):
    """Each row but the first is padded."""
    random = np.random.default_rng(batch)
    if net.main_input_name == "pixel_values":
        return {"pixel_values": random.standard_normal((batch, 3, side, side), np.float32)}
    lengths = np.maximum(length - 2 * np.arange(batch), 1)
    return {
        "input_ids": random.integers(0, net.config.vocab_size, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
    }


def export(net, inputs, path, opset):
    """Opsets from 18 on are written by `torch.export`, and older ones by tracing."""
    import torch

    class FirstOutput(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.net = net

        def forward(self, tensors):
            return self.net(**dict(zip(inputs, tensors, strict=True)))[0]

    axes = {0: "batch"} if "pixel_values" in inputs else {0: "batch", 1: "length"}
    if opset >= 18:
        options = {"dynamic_shapes": [[axes] * len(inputs)], "verbose": False}
    else:
        options = {"dynamic_axes": dict.fromkeys(inputs, axes), "dynamo": False}
    tensors = list(map(torch.from_numpy, inputs.values()))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            FirstOutput().eval(),
            (tensors,),
            path,
            input_names=list(inputs),
            output_names=["out"],
            opset_version=opset,
            **options,
        )
    return path
