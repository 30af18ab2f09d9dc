"""A Graph as PyTorch would run it, eagerly or through torch.compile."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from peer import ON_THE_CPU, Entrant, NotComparableError
from peer_forms import with_fused_attention, with_queries_as_heads
from torch.nn import functional

from wgslfuse.graph.graph import Graph
from wgslfuse.graph.nodes import Node
from wgslfuse.graph.ops.patches import Windows
from wgslfuse.plan.dtypes import DType
from wgslfuse.support.arrays import Array

VERSIONS = {"torch": torch.__version__}

Operand = Any
"""A tensor, or a Python number for a constant."""

_DTYPES = {DType.F32: torch.float32, DType.F16: torch.float16}
_RUNS_IN_A_GRAPH = 10
_WARM_UP_RUNS = 3


def _tensor_or_none(value: Operand, default: float) -> torch.Tensor | None:
    if isinstance(value, float) and value != default:
        raise NotComparableError("a weight or a bias is a plain number")
    return None if isinstance(value, float) else value


def _layer_norm(x: Operand, weight: Operand, bias: Operand, eps: float, **_: object) -> Operand:
    affine = _tensor_or_none(weight, 1), _tensor_or_none(bias, 0)
    return functional.layer_norm(x, x.shape[-1:], *affine, eps)


def _batch_norm(
    x: Operand,
    running_mean: Operand,
    running_var: Operand,
    weight: Operand,
    bias: Operand,
    eps: float,
) -> Operand:
    affine = _tensor_or_none(weight, 1), _tensor_or_none(bias, 0)
    return functional.batch_norm(x, running_mean, running_var, *affine, eps=eps)


def _rms_norm(x: Operand, weight: Operand, eps: float, **_: object) -> Operand:
    return functional.rms_norm(x, x.shape[-1:], _tensor_or_none(weight, 1), eps)


def _conv2d(x: Operand, weight: Operand, bias: Operand, windows: Windows, groups: int) -> Operand:
    down, across = windows
    padding = down.before, across.before
    if padding != (down.after, across.after):
        x = functional.pad(x, (across.before, across.after, down.before, down.after))
        padding = 0, 0
    stride, dilation = (down.stride, across.stride), (down.dilation, across.dilation)
    return functional.conv2d(x, weight, _tensor_or_none(bias, 0), stride, padding, dilation, groups)


def _attention(
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Operand,
    bias: Operand,
    scale: float | None = None,
    *,
    causal: bool,
) -> Operand:
    """Its fast kernels want four axes."""
    bias = _tensor_or_none(bias, 0)
    if bias is not None and (causal or not isinstance(mask, float)):
        raise NotComparableError("no translation of attention's bias beside a mask")
    causal, mask = causal and q.shape[-2] > 1, _tensor_or_none(mask, 1)
    if causal and ((past := k.shape[-2] - q.shape[-2]) or mask is not None):
        seen = q.new_ones((q.shape[-2], k.shape[-2]), dtype=torch.bool).tril(past)
        causal, mask = False, seen if mask is None else seen & mask.bool()
    shape = (*q.shape[:-1], v.shape[-1])
    q, k, v = (x[(None,) * (4 - x.ndim)] for x in (q, k, v))
    options = {"is_causal": causal, "scale": scale, "enable_gqa": q.shape[-3] != k.shape[-3]}
    mask = None if mask is None else mask.bool()
    mask = mask if bias is None else bias.to(q.dtype)
    return functional.scaled_dot_product_attention(q, k, v, mask, **options).reshape(shape)


def _slice(x: Operand, key: Sequence[int | range | None]) -> Operand:
    return x[tuple(slice(p.start, p.stop, p.step) if isinstance(p, range) else p for p in key)]


def _write(old: Operand, value: Operand, key: Sequence[int | range | None], **_: object) -> Operand:
    _slice(old, key).copy_(value)
    return old


def _max_pool2d(x: Operand, windows: Windows) -> Operand:
    names = "taps", "stride", "before", "dilation"
    return functional.max_pool2d(x, *([getattr(w, name) for w in windows] for name in names))


_IN_TORCH = "neg abs square sqrt rsqrt reciprocal exp log log1p sin cos erf tanh sigmoid relu"
_IN_FUNCTIONAL = "silu softplus mish hardsigmoid hardswish leaky_relu elu gelu"
OPS: dict[str, Callable[..., Operand]] = {
    **{name: getattr(torch, name) for name in f"{_IN_TORCH} clamp matmul reshape".split()},
    **{name: getattr(functional, name) for name in _IN_FUNCTIONAL.split()},
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "pow")},
    "div": operator.truediv,
    "scale": operator.mul,
    "maximum": lambda x, y: torch.clamp(x, min=y),
    "minimum": lambda x, y: torch.clamp(x, max=y),
    "sum": lambda x, axis, keepdims: x.sum(axis, keepdims),
    "mean": lambda x, axis, keepdims: x.mean(axis, keepdims),
    "max": lambda x, axis, keepdims: x.amax(axis, keepdims),
    "min": lambda x, axis, keepdims: x.amin(axis, keepdims),
    "var": lambda x, axis, keepdims, correction: x.var(
        axis, correction=correction, keepdim=keepdims
    ),
    "attention": _attention,
    "softmax": lambda x, axis: x.softmax(*axis),
    "log_softmax": lambda x, axis: x.log_softmax(*axis),
    "layer_norm": _layer_norm,
    "rms_norm": _rms_norm,
    "batch_norm": _batch_norm,
    "matvec": lambda m, v: m @ v if v.ndim == 1 else (m @ v[..., None])[..., 0],
    "linear": lambda x, weight, bias: functional.linear(x, weight, _tensor_or_none(bias, 0)),
    "conv2d": _conv2d,
    "max_pool2d": _max_pool2d,
    "write": _write,
    "cast": lambda x, dtype: x.to(_DTYPES[dtype]),
    "transpose": lambda x, a, b: x.transpose(a, b),
    "expand": lambda x, shape: x.expand(shape),
    "permute": lambda x, axes: x.permute(axes),
    "concat": lambda *tensors, axis: torch.cat(tensors, axis),
    "stack": lambda *tensors, axis: torch.stack(tensors, axis),
    "slice": _slice,
    "index_select": lambda x, index, axis: x[(*[slice(None)] * axis, index)],
}


def _made(node: Node, device: torch.device) -> torch.Tensor:
    return torch.tensor(node.attrs["values"], device=device).reshape(node.shape)


def as_function(graph: Graph, device: torch.device) -> Callable[..., list[torch.Tensor]]:
    """Takes the inputs in order, and gives the outputs in order."""
    constants = [n for n in graph.nodes() if n.constant is not None or n.op_name == "tensor"]
    nodes = [node for node in graph.nodes() if node.op and node not in constants]
    if missing := {node.op_name for node in nodes} - OPS.keys():
        raise NotComparableError(f"no translation of {', '.join(sorted(missing))}")
    order = [*(item.node for item in graph.inputs), *constants, *nodes]
    numbers = [_made(node, device) if node.op else node.constant for node in constants]
    steps = [(OPS[n.op_name], list(map(order.index, n.operands)), dict(n.attrs)) for n in nodes]
    results = [(order.index(output.node), _DTYPES[output.dtype]) for output in graph.outputs]

    def forward(*inputs: torch.Tensor) -> list[torch.Tensor]:
        values = [*inputs, *numbers]
        for function, operands, attrs in steps:
            values.append(function(*[values[i] for i in operands], **attrs))
        return [values[i].to(dtype).contiguous() for i, dtype in results]

    return forward


def enter(graph: Graph, inputs: Mapping[str, Array], compiled: bool) -> Entrant:
    """With no CUDA device, eager mode still gives its results, and nothing is timed."""
    on_cpu = not torch.cuda.is_available()
    if on_cpu and compiled:
        raise NotComparableError(ON_THE_CPU)
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    place = "cpu" if on_cpu else "cuda"
    tensors = [torch.tensor(inputs[item.name], device=place) for item in graph.inputs]
    forms = {
        "scaled_dot_product_attention": with_fused_attention(graph),
        "scaled_dot_product_attention, queries as heads": with_queries_as_heads(graph),
    }
    entrant = _entrant(graph, tensors, compiled)
    others = [replace(_entrant(g, tensors, compiled), form=name) for name, g in forms.items() if g]
    if graph.weights and not compiled and any(tensor.ndim == 4 for tensor in tensors):
        # torch.compile chooses a layout by itself.
        last = [t.to(memory_format=torch.channels_last) if t.ndim == 4 else t for t in tensors]
        others.append(replace(_entrant(graph, last, compiled), form="channels last"))
    return replace(entrant, alternatives=others)


def _entrant(graph: Graph, tensors: list[torch.Tensor], compiled: bool) -> Entrant:
    forward = as_function(graph, tensors[0].device)
    if compiled:
        torch.compiler.reset()
        forward = torch.compile(forward, fullgraph=True, dynamic=False)
    values = zip(graph.outputs, forward(*tensors), strict=True)
    outputs = {output.name: value.cpu().numpy() for output, value in values}
    return Entrant(
        outputs, [_graph_replay(lambda: forward(*tensors))] if tensors[0].is_cuda else []
    )


def _graph_replay(run: Callable[[], object]) -> Callable[[int], float]:
    """Replaying a CUDA graph leaves out Python's time, as GPU timestamps do for wgslfuse."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_RUNS):
            run()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        for _ in range(_RUNS_IN_A_GRAPH):
            run()

    def seconds(runs: int, _inputs_kept_alive: object = run) -> float:
        replays = -(-runs // _RUNS_IN_A_GRAPH)
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(replays):
            graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 * runs / (replays * _RUNS_IN_A_GRAPH)

    return seconds
