"""Calls that are valid, but whose arguments were meant for another signature, mostly PyTorch's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile

from wgslfuse.graph.foreign import NO_NORMALIZED_SHAPE
from wgslfuse.graph.nodes import Op
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.shapes import Shape

_LARGEST_EPS = 1e-3


@dataclass(frozen=True)
class Given:
    """An argument, as it was written."""

    text: str
    shape: Shape = ()
    number: float | Extent | None = None
    """Its value, if that is known. A literal keeps its type: 0, 0.0 and False differ."""
    is_dim: bool = False
    default: float | None = None
    """Its value in the spec, if it is a param."""


@dataclass(frozen=True)
class WrittenCall:
    op: Op
    positional: Sequence[Given]
    keywords: Mapping[str, Given]
    """By parameter name."""

    @property
    def arguments(self) -> dict[str, Given]:
        """All of them, by parameter name."""
        names = (param.name for param in self.op.params)
        return {**dict(zip(names, self.positional, strict=False)), **self.keywords}

    def respelled(self, *arguments: str, op: str | None = None) -> str:
        """With these in place of its positional arguments."""
        keywords = [f"{name}={given.text}" for name, given in self.keywords.items()]
        return f"{op or self.op.name}({', '.join([*arguments, *keywords])})"


@dataclass(frozen=True)
class Slip:
    param: str
    """The one that takes an argument which was not meant for it."""
    why: str
    likely: str

    def message(self, call: WrittenCall) -> str:
        text = call.arguments[self.param].text
        return f"{call.op.name} reads {text} as '{self.param}': {self.why}"

    @property
    def hint(self) -> str:
        return f"did you mean {self.likely}?"


def can_slip(op: Op) -> bool:
    return op.name in _RULES


def find_slip(call: WrittenCall) -> Slip | None:
    slips = (rule(call) for rule in _RULES.get(call.op.name, ()))
    return next(filter(None, slips), None) if call.positional else None


def _normalized_shape(call: WrittenCall) -> Slip | None:
    x, *others = call.positional

    def names_an_axis(given: Given) -> bool:
        return given.is_dim or (given.number in (-1, *x.shape[-1:]) and given.number != 1)

    if not (axes := list(takewhile(names_an_axis, others))):
        return None
    why = NO_NORMALIZED_SHAPE + ", so reshape these axes into one first" * (len(axes) > 1)
    return Slip("weight", why, call.respelled(x.text, *_with_eps_named(others[len(axes) :])))


def _early_eps(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [_, *others, last] if _looks_like_eps(last) and "eps" not in call.arguments:
            likely = call.respelled(*_with_eps_named(call.positional))
            return Slip("bias" if others else "weight", "eps comes later", likely)
    return None


def _bias_as_eps(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [x, weight, bias] if bias.shape and not _looks_like_eps(bias):
            likely = f"{call.respelled(x.text, weight.text)} + {bias.text}"
            return Slip("eps", "it has no bias", likely)
    return None


def _axis_as_eps(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [*others, Given(number=int(n))] if n < 0 and len(others) == len(call.op.params) - 1:
            likely = call.respelled(*(given.text for given in others))
            return Slip("eps", "it always takes the last axis", likely)
    return None


def _flag_as_weight(call: WrittenCall) -> Slip | None:
    """As in `nn.LayerNorm(..., elementwise_affine=False)`."""
    if "weight" not in call.arguments or call.arguments["weight"].number is not False:
        return None
    return Slip("weight", "that multiplies by 0", "to leave it out")


def _crossed_bounds(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [x, Given(low, number=int(a) | float(a)), Given(high, number=int(b) | float(b))]:
            if a > b:
                why = f"it is above 'max', so every result is {high}"
                return Slip("min", why, call.respelled(x.text, high, low))
    return None


def _temperature(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [x, Given(text, number=float(n))] if n > 0:
            return Slip("axis", f"that is axis {n:g}", call.respelled(f"{x.text} / {text}"))
        case [x, Given(number=bool(flag))]:
            return Slip("axis", f"that is axis {flag:d}", call.respelled(x.text))
    return None


def _unbiased(call: WrittenCall) -> Slip | None:
    """`var(x, 1, True)` is left alone: it says nothing in PyTorch, so it is meant as keepdims."""
    x, *others = call.positional
    match [given.number for given in others]:
        case [bool(unbiased)]:
            param, kept = "axis", []
        case [_, False as unbiased]:
            param, kept = "keepdims", [others[0].text]
        case [_, bool(unbiased), bool(keepdims)] if unbiased != keepdims:
            param, kept = "keepdims", [others[0].text, f"keepdims={keepdims}"]
        case _:
            return None
    if "correction" in call.keywords:
        return None
    likely = call.respelled(x.text, *kept, f"correction={unbiased:d}")
    return Slip(param, "it has no 'unbiased'", likely)


def _flag_as_axis(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [x, Given(number=bool(flag))] if "keepdims" not in call.keywords:
            likely = call.respelled(x.text, f"keepdims={flag}")
            return Slip("axis", f"that is axis {flag:d}", likely)
    return None


def _bound_as_axis(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [x, Given(text, number=float())] if not call.keywords:
            likely = call.respelled(x.text, text, op=f"{call.op.name}imum")
            return Slip("axis", "it is a reduction", likely)
    return None


def _inplace(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [x, Given(number=bool())]:
            return Slip("alpha", "it has no 'inplace'", call.respelled(x.text))
    return None


def _stride_as_bias(call: WrittenCall) -> Slip | None:
    after_last = [param.name for param in call.op.params][len(call.positional) :]
    can_shift = after_last and after_last[0] not in call.keywords
    match call.positional:
        case [x, weight, Given(number=int(n)), *_] if n > 0 and can_shift:
            later = (given.text for given in call.positional[2:])
            likely = call.respelled(x.text, weight.text, "None", *later)
            return Slip("bias", "the stride comes after it", likely)
    return None


def _flag_as_bias(call: WrittenCall) -> Slip | None:
    """As in `nn.Linear(..., bias=True)`."""
    if "bias" not in call.arguments or call.arguments["bias"].number is not True:
        return None
    return Slip("bias", "that adds 1", "to pass an input that holds the bias")


def _option_as_mask(call: WrittenCall) -> Slip | None:
    match call.positional:
        case [q, k, v, Given(text, number=bool() | float() as number)]:
            option = "causal" if isinstance(number, bool) else "scale"
            likely = call.respelled(q.text, k.text, v.text, f"{option}={text}")
            return Slip("mask", f"'{option}' comes later", likely)
    return None


def _looks_like_eps(given: Given) -> bool:
    value = given.default or given.number
    is_tiny = isinstance(value, float) and 0 < value <= _LARGEST_EPS
    return is_tiny or given.text in ("eps", "epsilon")


def _with_eps_named(arguments: Sequence[Given]) -> list[str]:
    texts = [given.text for given in arguments]
    if arguments and _looks_like_eps(arguments[-1]):
        texts[-1] = f"eps={texts[-1]}"
    return texts


_RULES: dict[str, Sequence[Callable[[WrittenCall], Slip | None]]] = {
    "layer_norm": [_normalized_shape, _early_eps, _axis_as_eps, _flag_as_weight, _flag_as_bias],
    "rms_norm": [_normalized_shape, _early_eps, _axis_as_eps, _flag_as_weight, _bias_as_eps],
    "var": [_unbiased],
    **dict.fromkeys(("sum", "mean", "logsumexp", "argmax", "argmin"), (_flag_as_axis,)),
    **dict.fromkeys(("max", "min"), (_flag_as_axis, _bound_as_axis)),
    **dict.fromkeys(("leaky_relu", "elu"), (_inplace,)),
    **dict.fromkeys(("softmax", "log_softmax"), (_temperature,)),
    "clamp": [_crossed_bounds],
    "linear": [_flag_as_bias],
    **dict.fromkeys(("conv1d", "conv2d"), (_flag_as_bias, _stride_as_bias)),
    "attention": [_option_as_mask],
}
