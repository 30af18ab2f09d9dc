"""How tensors are stored. Arithmetic is always f32."""

from enum import StrEnum

from wgslfuse.support.errors import InputError, suggest

WORD_BYTES = 16
"""The unit of loads and stores, and of buffer padding."""

F16_MAX = 65504.0
F32_MAX = 3.4028234663852886e38


class DType(StrEnum):
    F32 = "f32"
    F16 = "f16"

    @property
    def itemsize(self) -> int:
        return 4 if self is DType.F32 else 2

    @property
    def per_word(self) -> int:
        return WORD_BYTES // self.itemsize

    @property
    def numpy(self) -> str:
        return f"<f{self.itemsize}"

    @classmethod
    def parse(cls, text: str) -> "DType":
        try:
            return _SPELLINGS[text.lower()]
        except KeyError:
            raise InputError(f"unknown dtype '{text}'", hint=suggest(text, cls)) from None


_SPELLINGS = {
    **dict.fromkeys(("f32", "fp32", "float32", "float"), DType.F32),
    **dict.fromkeys(("f16", "fp16", "float16", "half"), DType.F16),
}
