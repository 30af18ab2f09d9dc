"""What a traced function finds in a shape, where an axis is dynamic."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from wgslfuse.frontend.tracing.recorder import TraceError
from wgslfuse.symbolic.dynamic import Dynamic, Extent, lower_bound, upper_bound

AsTensor = Callable[[Dynamic], Any]
_Operator = Callable[[Any, Any], Any]


def _arithmetic(
    apply: _Operator, keeps_whole: Callable[[Extent, Extent], bool] = lambda a, b: True
) -> tuple[_Operator, _Operator]:
    """The method, and its reflection."""

    def method(self: DynamicExtent, other: object, order: int = 1) -> Any:
        if (whole := _as_whole(other)) is not None:
            a, b = (self.formula, whole)[::order]
            if keeps_whole(a, b):
                return shown(apply(a, b), self.as_tensor)
        return apply(*(self.as_tensor(self.formula), other)[::order])

    return method, lambda self, other: method(self, other, -1)


def _comparison(compare: _Operator, symbol: str) -> _Operator:
    def method(self: DynamicExtent, other: object) -> Any:
        if (whole := _as_whole(other)) is None:
            return self._refuse() if isinstance(other, float | np.floating) else NotImplemented
        low, high = lower_bound(self.formula - whole), upper_bound(self.formula - whole)
        answers = {compare(gap, 0) for gap in (low, high, min(max(0, low), high))}
        if len(answers) > 1:
            hint = "one trace serves every size: write ops.where, or leave the axis fixed"
            raise TraceError(f"whether {self} {symbol} {other} changes with the size", hint=hint)
        return answers.pop()

    return method


def _divides_plainly(a: Extent, b: Extent) -> bool:
    return lower_bound(a) >= 0 and lower_bound(b) > 0


class DynamicExtent:
    """Whole arithmetic gives another extent, and any other a traced number.

    A comparison has an answer only if it is the same at every size.
    """

    __array_ufunc__ = None  # So that NumPy's numbers leave operators to this.

    def __init__(self, formula: Dynamic, as_tensor: AsTensor) -> None:
        self.formula = formula
        self.as_tensor = as_tensor

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv, _divides_plainly)
    __mod__, __rmod__ = _arithmetic(operator.mod, _divides_plainly)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv, lambda a, b: False)
    __pow__, __rpow__ = _arithmetic(operator.pow, lambda a, b: False)
    __eq__, __ne__ = _comparison(operator.eq, "=="), _comparison(operator.ne, "!=")
    __lt__, __le__ = _comparison(operator.lt, "<"), _comparison(operator.le, "<=")
    __gt__, __ge__ = _comparison(operator.gt, ">"), _comparison(operator.ge, ">=")

    def __neg__(self) -> Any:
        return self * -1

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self.formula)

    def __repr__(self) -> str:
        return str(self.formula)

    def _refuse(self) -> NoReturn:
        hint = "use wgslfuse.ops on it, such as ops.sqrt or ops.arange"
        raise TraceError(f"{self} is dynamic, so it is no Python number", hint=hint)

    __index__ = __int__ = __float__ = _refuse


def shown(extent: Extent, as_tensor: AsTensor) -> int | DynamicExtent:
    return DynamicExtent(extent, as_tensor) if isinstance(extent, Dynamic) else extent


def _as_whole(value: object) -> Extent | None:
    if isinstance(value, DynamicExtent):
        return value.formula
    return int(value) if isinstance(value, int | np.integer) else None
