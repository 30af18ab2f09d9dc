"""Measures the tokens a second that `wgslfuse.Model` generates, by the host's clock.

SPEC is a decoder that takes `ids` after `past` others and gives `next`, as the examples do. Its
weights are seeded. Each token is read back, with all other outputs, before the next call is made.
"""

import time
from pathlib import Path
from statistics import median

import click
import numpy as np

import wgslfuse
from wgslfuse.bench.check.data import seeded_weight
from wgslfuse.plan.dtypes import DType
from wgslfuse.runtime.engines import ENGINES


def tokens_a_second(model: wgslfuse.Model, prompt: int, tokens: int) -> float:
    model.reset()
    token = model({"ids": np.zeros(prompt, np.int32)}, dims={"past": 0})["next"]
    started = time.perf_counter()
    for past in range(prompt, prompt + tokens):
        token = model({"ids": token.reshape(1)}, dims={"past": past})["next"]
    return tokens / (time.perf_counter() - started)


@click.command(help=__doc__)
@click.argument("path", metavar="SPEC", type=click.Path(exists=True, path_type=Path))
@click.option("--prompt", type=click.IntRange(1), default=256, show_default=True)
@click.option("--tokens", type=click.IntRange(1), default=256, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=9, show_default=True)
@click.option("--engine", type=click.Choice(list(ENGINES)))
def main(path: Path, prompt: int, tokens: int, repeats: int, engine: str | None) -> None:
    spec = wgslfuse.load(path)
    graph = spec.graph_as_written(spec.case(next(iter(spec.real_sizes)), DType.F16))
    weights = {item.source: seeded_weight(item) for item in graph.weights}
    model = wgslfuse.Model(spec, weights, "f16", engine=engine)
    _, *rates = (tokens_a_second(model, prompt, tokens) for _ in range(1 + repeats))
    click.echo(
        f"{model}: {median(rates):.0f} tokens a second ({min(rates):.0f} to {max(rates):.0f})"
    )


if __name__ == "__main__":
    main()
