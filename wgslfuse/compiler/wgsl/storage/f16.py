"""f16: in WGSL's own type with `shader-f16`, and otherwise packed, two to a u32."""

from collections.abc import Sequence

from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, Piece, call, named, wgsl
from wgslfuse.compiler.wgsl.storage.loader import TEMPLATES, Loader
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.target import SHADER_F16, Target
from wgslfuse.symbolic.index import Index


class F16Loader(Loader):
    def array_item(self, in_words: bool, target: Target) -> Piece:
        if not in_words:
            return "f16" if not target.packs_f16 else "atomic<u32>" if self.is_store else "u32"
        if self.is_store or target.packs_f16:
            return "vec2u" if self.lanes == QUAD else "vec4u"
        return "vec4h" if self.lanes == QUAD else named("Word")

    def decode_words(self, code: Code, words: Sequence[Expr], comment: str | None) -> Value:
        if self.lanes == QUAD:
            return code.let(Value.vector(self.element, [call("widen", *words)]), comment=comment)
        octets = [code.bind((call("unpack", word),), comment=comment)[0] for word in words]
        return Value.vector(
            self.element, (wgsl(half, o) for o in octets for half in ("{}.lo", "{}.hi"))
        )

    def store_word(self, code: Code, word: Index, quads: Sequence[Expr]) -> None:
        signed = self.may_be_negative
        if self.lanes == QUAD:
            bits = call("narrow", call("saturated" if signed else "capped", *quads))
        else:
            bits = call("pack" if signed else "pack_capped", *quads)
        code.line("{}[{}] = {};", self.name, word, bits)

    def element_helpers(self, in_words: bool, target: Target) -> Helpers:
        form = {"in_words": in_words, "lanes": self.lanes, "packed": target.packs_f16}
        return helpers_in(TEMPLATES / "f16.wgsl", name=self.name, **form)

    def shared_helpers(self, target: Target) -> Helpers:
        return helpers_in(TEMPLATES / "f16_words.wgsl", packed=target.packs_f16)

    def features(self, target: Target) -> frozenset[str]:
        return target.features & {SHADER_F16}

    @staticmethod
    def puts_atomically(target: Target) -> bool:
        return target.packs_f16
