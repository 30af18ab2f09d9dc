"""Measures the host's time for one cached call of a fused function on device tensors.

    python benchmarks/traced_call.py [--json]

Each call's result is the next call's input. The time runs from the call until the result that it
replaces is dropped: arguments, cache, encoding, submitting and pooling, and no wait for the GPU.
"""

import json
import time

import click
import numpy as np

import wgslfuse
from wgslfuse import ops
from wgslfuse.runtime.device import open_device

WARM_UP_CALLS = 200


def bias_gelu(x, bias):
    return ops.gelu(x + bias)


def add_rms_norm(x, residual, weight, eps=1e-6):
    return ops.rms_norm(x + residual, weight, eps=eps)


def mlp(x, w1, w2, w3):
    return ops.tanh(ops.relu(ops.relu(x @ w1) @ w2) @ w3)


def workloads(rows, cols):
    """Each is a name, a function, its arrays, and its keyword arguments."""
    random = np.random.default_rng(0)
    x, residual = random.standard_normal((2, rows, cols), np.float32)
    vector = random.standard_normal(cols, np.float32)
    weights = random.standard_normal((3, cols, cols), np.float32) * np.float32(cols**-0.5)
    return [
        ("bias_gelu", bias_gelu, [x, vector], {}),
        ("add_rms_norm", add_rms_norm, [x, residual, vector], {"eps": 1e-5}),
        ("mlp", mlp, [x, *weights], {}),
    ]


def measure(function, arrays, keywords, adapter, calls, burst):
    fused = wgslfuse.fuse(function)
    x, *others = (wgslfuse.to_device(array, adapter=adapter) for array in arrays)
    for _ in range(WARM_UP_CALLS):
        x = fused(x, *others, **keywords)
    x.wait()
    wgslfuse.reset_cache_stats(adapter=adapter)
    times, began = [], time.perf_counter()
    for call in range(1, calls + 1):
        started = time.perf_counter()
        x = fused(x, *others, **keywords)
        times.append(time.perf_counter() - started)
        if call % burst == 0:
            x.wait()
    x.wait()
    elapsed, stats = time.perf_counter() - began, wgslfuse.cache_stats(adapter=adapter)
    if stats.misses or not np.isfinite(x.numpy()).all():
        raise click.ClickException(f"{function.__name__} compiled again, or its result is wrong")
    median, p90 = np.percentile(times, [50, 90]) * 1e6
    return {
        "kernels": stats.hits // calls,
        "median_us": round(median, 1),
        "p90_us": round(p90, 1),
        "with_waits_us": round(elapsed / calls * 1e6, 1),
    }


@click.command(help=__doc__)
@click.option("--rows", type=click.IntRange(1), default=64, show_default=True)
@click.option("--cols", type=click.IntRange(1), default=256, show_default=True)
@click.option("--calls", type=click.IntRange(1), default=2000, show_default=True)
@click.option(
    "--burst",
    type=click.IntRange(1),
    default=100,
    show_default=True,
    help="Calls between waits for the GPU.",
)
@click.option("--adapter", help="Part of an adapter's name or back end.")
@click.option("--json", "as_json", is_flag=True, help="JSON on stdout, and the text on stderr.")
def main(rows, cols, calls, burst, adapter, as_json):
    chosen = open_device(adapter).adapter
    click.echo(f"{chosen}: host time of a call on [{rows}, {cols}] tensors", err=as_json)
    results = []
    for name, function, arrays, keywords in workloads(rows, cols):
        result = measure(function, arrays, keywords, adapter, calls, burst)
        results.append({"function": name, **result})
        click.echo(
            f"{name:<14} kernels {result['kernels']}   median {result['median_us']:7.1f} µs   "
            f"p90 {result['p90_us']:7.1f} µs   mean with waits {result['with_waits_us']:7.1f} µs",
            err=as_json,
        )
    if as_json:
        setup = {"rows": rows, "cols": cols, "calls": calls, "burst": burst}
        click.echo(json.dumps({"adapter": chosen.to_json(), **setup, "results": results}, indent=2))


if __name__ == "__main__":
    main()
