"""The storage types that WGSL lacks. Their elements are fields of a u32, the first lowest."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, Piece, call, joined, wgsl
from wgslfuse.compiler.wgsl.storage.loader import TEMPLATES, Loader
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import QUAD, Codes, Value
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Index

_UNIT_BITS = 32
_ITEMS = {1: "u32", 2: "vec2u", 4: "vec4u"}


class PackedLoader(Loader):
    decode: ClassVar[str]
    """Four values, from the low bits of `fields`, a vec4u. Its higher bits hold anything."""
    encode: ClassVar[str] = "vec4u(clamp(values, vec4i({least}), vec4i({largest})))"
    """Four fields, from `values`. Their higher bits are dropped."""
    encode_uses: ClassVar[str] = ""
    centred: ClassVar[str | None] = None
    """The helper for `Codes`, if quantised tensors have codes of this type."""

    @property
    def _bits(self) -> int:
        return self.tensor.dtype.storage.bits

    @property
    def _units(self) -> int:
        """The u32s in a word. Four lanes of nibbles fill none."""
        return self.per_word * self._bits // _UNIT_BITS

    def array_item(self, in_words: bool, target: Target) -> Piece:
        if in_words and self._units:
            return _ITEMS[self._units]
        return "atomic<u32>" if self.is_store else "u32"

    def word(self, word: Index) -> Expr:
        if self._units:
            return super().word(word)
        return wgsl("{} >> ({})", super().word(word // 2), word % 2 * 16)

    def decode_words(self, code: Code, words: Sequence[Expr], comment: str | None) -> Value:
        quads = [bits for word in words for bits in self._quads_of(code, word, comment)]
        value = Value.vector(self.element, (call(f"{self.tensor.dtype}_quad", q) for q in quads))
        if self.centred:  # Left unbound, since its reader may want only the bits.
            return replace(value, codes=Codes(self.centred, tuple(quads)))
        return code.let(value)

    def store_word(self, code: Code, word: Index, quads: Sequence[Expr]) -> None:
        units = [call(f"{self.tensor.dtype}_bits", quad) for quad in quads]
        if not self._units:
            code.line("{};", call(f"{self.name}_set", word // 2, word % 2 * 16, "0xffffu", *units))
            return
        if self._bits == 4:
            pairs = zip(units[::2], units[1::2], strict=True)
            units = [wgsl("{} | ({} << 16u)", *pair) for pair in pairs]
        code.line("{}[{}] = {}({});", self.name, word, _ITEMS[self._units], joined(", ", units))

    def element_helpers(self, in_words: bool, target: Target) -> Helpers:
        item = {"units": self._units, "in_vectors": in_words and self._units > 1}
        return helpers_in(TEMPLATES / "packed.wgsl", name=self.name, **item, **self._form)

    def shared_helpers(self, target: Target) -> Helpers:
        storage = self.tensor.dtype.storage
        encode = self.encode.format(least=int(storage.least), largest=int(storage.largest))
        coding = {"decode": self.decode, "encode": encode, "encode_uses": self.encode_uses}
        return helpers_in(TEMPLATES / "packed_quads.wgsl", **coding, **self._form)

    @staticmethod
    def puts_atomically(target: Target) -> bool:
        return True

    @property
    def _form(self) -> dict[str, str | int]:
        types = {"scalar": self.element.scalar, "vector": self.element.vector}
        sizes = {"bits": self._bits, "per_unit": _UNIT_BITS // self._bits}
        return {"dtype": str(self.tensor.dtype), "mask": (1 << self._bits) - 1, **types, **sizes}

    def _quads_of(self, code: Code, word: Expr, comment: str | None) -> list[Expr]:
        """The bits of each four elements in a word."""
        [held] = code.bind((word,), comment=comment)
        if not self._units:
            return [held]
        per_quad = max(1, QUAD * self._bits // _UNIT_BITS)
        swizzles = ("xyzw"[at : at + per_quad] for at in range(0, self._units, per_quad))
        parts = [held if self._units == per_quad else wgsl("{}.{}", held, s) for s in swizzles]
        if self._bits == 4:
            return [half for part in parts for half in (part, wgsl("{} >> 16u", part))]
        return parts


class U8Loader(PackedLoader):
    decode = "vec4i(fields & vec4u(0xffu))"


class I8Loader(PackedLoader):
    decode = "vec4i(fields << vec4u(24u)) >> vec4u(24u)"
    centred = "centred_i8"


class U4Loader(PackedLoader):
    decode = "vec4i(fields & vec4u(0xfu))"
    centred = "centred_u4"


class BoolLoader(PackedLoader):
    decode = "vec4i(min(fields & vec4u(0xffu), vec4u(1u)))"
    encode = "vec4u(values != vec4i())"


class BF16Loader(PackedLoader):
    decode = "bitcast<vec4f>(fields << vec4u(16u))"
    encode = "bitcast<vec4u>(as_bf16(values)) >> vec4u(16u)"
    encode_uses = "as_bf16"


class ScalesLoader(PackedLoader):
    """f16, read by its bits: a conversion may flush subnormals, and real scales include those."""

    decode = (
        "select(bitcast<vec4f>(((fields & vec4u(0x7fffu)) << vec4u(13u)) + 0x38000000u),\n"
        "        vec4f(fields & vec4u(0x3ffu)) * 0x1p-24f, (fields & vec4u(0x7c00u)) == vec4u())\n"
        "        * select(vec4f(1.0), vec4f(-1.0), (fields & vec4u(0x8000u)) != vec4u())"
    )
