"""The error function in float64, which NumPy lacks."""

import math
from functools import cache

import numpy as np
from numpy.polynomial import Chebyshev

from wgslfuse.support.arrays import Array

_UNDERFLOW = 26.0
"""Beyond this, erfc is under 1e-295."""


def erfc(x: Array) -> Array:
    z = np.minimum(np.abs(x), _UNDERFLOW)
    t = 2 / (2 + z)
    tail = np.where(z == _UNDERFLOW, 0.0, t * np.exp(_log_correction()(t) - z * z))
    return np.where(x < 0, 2 - tail, tail)


def erf(x: Array) -> Array:
    near_zero = 2 / math.sqrt(math.pi) * x * (1 - x * x / 3)
    return np.where(np.abs(x) < 1e-3, near_zero, 1 - erfc(x))


@cache
def _log_correction() -> Chebyshev:
    """`log(erfc(z) * exp(z * z) / t)` is smooth in `t = 2 / (2 + z)`: interpolate `math.erfc`."""

    def exact(t: Array) -> Array:
        z = 2 / t - 2
        return np.array(np.log([math.erfc(value) for value in z]) + z * z - np.log(t))

    return Chebyshev.interpolate(exact, 24, domain=[2 / (2 + _UNDERFLOW), 1])
