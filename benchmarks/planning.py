"""Times `wgslfuse build --no-compile` on specs the size of a model, start-up included."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import click
import yaml

Document = dict[str, object]

CHAINS = {
    "elementwise steps": ([64, 64], ["tanh", "_ * 0.5 + x"]),
    "views that cancel": ([64, 64], ["transpose"]),
    "views that do not": ([6, 10], ["reshape(transpose(_), [6, 10])"]),
    "slices and concats": ([6, 10], ["concat([_[:, 1:], _[:, :1]], 1)"]),
}
WEIGHTS = {
    **{"g": ["d"], "wq": ["d", "d"], "wk": [192, "d"], "wv": [192, "d"], "wo": ["d", "d"]},
    **{"h": ["d"], "gate": ["f", "d"], "up": ["f", "d"], "down": ["d", "f"]},
    **{"k": [3, "past", 64], "v": [3, "past", 64]},
}
ROTATE = [
    "{x} = reshape(linear(n, w{x}{{i}}), [3, -1, 64])",
    "a = {x}[..., :32]",
    "b = {x}[..., 32:]",
    "{x} = concat([a * cos_ - b * sin_, b * cos_ + a * sin_], -1)",
]
LAYER = [
    "n = rms_norm(x, g{i})",
    *(step.format(x=x) for x in "qk" for step in ROTATE),
    "keys{i} = concat([k{i}, k], 1)",
    "values{i} = concat([v{i}, reshape(linear(n, wv{i}), [3, 1, 64])], 1)",
    "p = softmax(q @ transpose(keys{i}) / 8)",
    "x = x + linear(reshape(p @ values{i}, [1, d]), wo{i})",
    "n = rms_norm(x, h{i})",
    "x = x + linear(silu(linear(n, gate{i})) * linear(n, up{i}), down{i})",
]


def decoder(layers: int) -> Document:
    """One token through a Llama-style decoder, whose cache has a dynamic length."""
    weights = {f"{name}{i}": list(shape) for i in range(layers) for name, shape in WEIGHTS.items()}
    return {
        "inputs": {"x": [1, "d"], "cos_": [32], "sin_": [32], **weights},
        "sizes": {"token": {"d": 576, "f": 1536, "past": 256}},
        "dynamic": ["past"],
        "ops": [step.format(i=i) for i in range(layers) for step in LAYER],
        "outputs": ["x", *(f"{name}{i}" for i in range(layers) for name in ("keys", "values"))],
    }


def specs(layers: int, steps: int) -> Iterator[tuple[str, Document]]:
    yield "one op", {"inputs": {"x": [8]}, "ops": ["relu"]}
    for count in (layers, 10 * layers):
        yield f"decoder, {count:,} layers", decoder(count)
    for name, (shape, ops) in CHAINS.items():
        yield f"{steps:,} {name}", {"inputs": {"x": shape}, "ops": list(islice(cycle(ops), steps))}


def build(document: Document) -> tuple[float, int]:
    """The seconds for both dtypes, and the shaders of one."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.yaml").write_text(yaml.safe_dump(document, sort_keys=False))
        command = [sys.executable, "-m", "wgslfuse", "build", "s.yaml", "--no-compile"]
        started = time.perf_counter()
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - started, len(list(Path(folder).glob("*/*/s/*-f16/*.wgsl")))


@click.command(help=__doc__)
@click.option("--layers", default=30, show_default=True, help="Ten times as many are timed too.")
@click.option("--steps", default=1000, show_default=True, help="In each chain.")
@click.option("--repeats", default=3, show_default=True, help="The fastest one counts.")
def main(layers: int, steps: int, repeats: int) -> None:
    click.echo(f"{'spec':28}{'seconds':>8}{'shaders':>9}")
    for name, document in specs(layers, steps):
        seconds, shaders = min(build(document) for _ in range(repeats))
        click.echo(f"{name:28}{seconds:8.2f}{shaders:9}")


if __name__ == "__main__":
    main()
