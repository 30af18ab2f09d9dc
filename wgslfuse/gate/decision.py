"""The decision rule: a sequential sign test, in which each worker process has one vote.

A vote says only on which side of the threshold a process fell, so no wild one weighs more than
any other. The evidence is a likelihood ratio against a fair coin. By Ville's inequality, a change
that is not truly past the threshold ever reaches 1 / risk with probability at most `risk`, however
often we look. So stopping early costs no confidence.
"""

import math
from collections.abc import Sequence

RISK = 0.05
"""Of any false alarm in a gate run. It is divided among the cases that are raced."""
AGREEMENT = 0.9
"""How often a process is expected to fall on the right side. It affects speed, and not the risk."""


def is_slower(ratios: Sequence[float], threshold: float, cases: int) -> bool | None:
    """`ratios` are new times over old, one from each process. None means not known yet."""
    above = sum(ratio > 1 + threshold for ratio in ratios)
    below = len(ratios) - above
    if _evidence(above, below) >= math.log(cases / RISK):
        return True
    if _evidence(below, above) >= math.log(1 / RISK):
        return False
    return None


def _evidence(for_it: int, against_it: int) -> float:
    return for_it * math.log(2 * AGREEMENT) + against_it * math.log(2 * (1 - AGREEMENT))
