"""Element types: what a value is while a kernel computes with it, however it is stored."""

from enum import Enum


class ElementType(Enum):
    F32 = "f32", "vec4f"
    I32 = "i32", "vec4i"
    U32 = "u32", "vec4u"
    """Of positions."""
    BOOL = "bool", "vec4<bool>"
    """Of masks."""

    def __init__(self, scalar: str, vector: str) -> None:
        self.scalar = scalar
        self.vector = vector
        """The WGSL type of four."""
