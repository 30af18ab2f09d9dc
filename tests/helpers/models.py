"""Small models with known weights, and the real ones that the slow tier downloads."""

from pathlib import Path

import numpy as np

from tests.helpers.harness import ROOT
from wgslfuse.frontend.yaml.reader import parse_spec

MODELS = ROOT / "examples" / "models"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET18 = "timm/resnet18.a1_in1k"

SUMMER = """
dims: {d: 8, layers: 2, limit: 8}
inputs: {x: [t, d]}
dynamic: {t: [1, 8], past: [0, limit - 1]}
sizes:
  tiny: {t: 2, past: 1, d: 4}
  step: {t: 1, past: 3}
  run: {t: 6, past: 0}
params: {gain: 1}
ops:
  - repeat: layers
    index: i
    from: layers.{i}.
    weights:
      a: {shape: [d, d], from: a.weight}
      b: {shape: [d, d], from: b.weight}
    state: {seen: [limit, d]}
    ops:
      - seen[past:past + t] = linear(x, a) * linear(x, b)
      - x = x + sum(seen[:past + t], 0)
  - y = x * gain
"""
"""Each layer adds the sum of all that it has seen."""


def summer_weights():
    random = np.random.default_rng(0)
    names = (f"layers.{i}.{name}.weight" for i in range(2) for name in "ab")
    return {name: (random.integers(-2, 3, (8, 8)) / 8).astype(np.float32) for name in names}


class Summer:
    """That model in NumPy."""

    def __init__(self):
        self.weights, self.seen = summer_weights(), np.zeros((2, 8, 8))

    def __call__(self, x, past):
        for i, seen in enumerate(self.seen):
            a, b = (self.weights[f"layers.{i}.{name}.weight"] for name in "ab")
            seen[past : past + len(x)] = (x @ a.T) * (x @ b.T)
            x = x + seen[: past + len(x)].sum(0)
        return x


def summer_spec():
    return parse_spec(SUMMER, "summer")


def write_summer(folder=Path()):
    """The spec's path. Its checkpoint is `w.safetensors`, beside it."""
    from safetensors.numpy import save_file

    save_file(summer_weights(), folder / "w.safetensors")
    (folder / "summer.yaml").write_text(SUMMER)
    return folder / "summer.yaml"


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(-4, 5, (count, 8)).astype(np.float32) / 4


def download(repository, *others):
    """The folder of a model's weights, with its config and these other files."""
    from huggingface_hub import hf_hub_download

    files = ("config.json", *others, "model.safetensors")
    return [Path(hf_hub_download(repository, file)) for file in files][-1].parent
