"""Which of a spec's sizes suits a call. Any would be right, and the nearest is fastest."""

import math
from collections.abc import Container, Mapping, Sequence


def nearest_size(
    sizes: Sequence[Mapping[str, int]], values: Mapping[str, int], shaping: Container[str]
) -> int:
    """Its place among `sizes`. The dims `shaping` the inputs come first: one token is no prompt."""

    def distance(size: Mapping[str, int], are_shaping: bool) -> float:
        names = (name for name in values if (name in shaping) == are_shaping)
        return sum(abs(math.log((size[name] + 1) / (max(values[name], 0) + 1))) for name in names)

    distances = [(distance(size, True), distance(size, False)) for size in sizes]
    return distances.index(min(distances))
