"""What must hold between dynamic dims, where their own bounds do not ensure it."""

from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta, Struct

from wgslfuse.support.errors import InputError
from wgslfuse.symbolic.rules import Rule, dims_in, evaluate


class Condition(Struct, frozen=True):
    """The host must refuse dims at which `value` is greater than `at_most`."""

    value: Rule
    at_most: Rule
    text: Annotated[str, Meta(description="In the spec's own words, for the message.")]

    def check(self, dims: Mapping[str, int]) -> None:
        value, at_most = evaluate(self.value, dims), evaluate(self.at_most, dims)
        if value > at_most:
            names = sorted(dims_in(self.value, self.at_most))
            given = " and ".join(f"{name} = {dims[name]}" for name in names)
            raise InputError(f"{self.text} must hold, and with {given} it is {value} <= {at_most}")
