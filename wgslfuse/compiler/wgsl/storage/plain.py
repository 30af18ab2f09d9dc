"""f32 and i32: stored as they are computed, with one vector to a word."""

from collections.abc import Sequence

from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, Piece, wgsl
from wgslfuse.compiler.wgsl.storage.loader import TEMPLATES, Loader
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.index import Index


class PlainLoader(Loader):
    def array_item(self, in_words: bool, target: Target) -> Piece:
        return self.element.vector if in_words else self.element.scalar

    def slide(self, low: Expr, high: Expr, skip: Index) -> Expr:
        low, high = (wgsl("bitcast<vec4u>({})", word) for word in (low, high))
        return wgsl("bitcast<{}>({})", self.element.vector, super().slide(low, high, skip))

    def decode_words(self, code: Code, words: Sequence[Expr], comment: str | None) -> Value:
        return code.let(Value.vector(self.element, words), comment=comment)

    def store_word(self, code: Code, word: Index, quads: Sequence[Expr]) -> None:
        code.line("{}[{}] = {};", self.name, word, *quads)

    def element_helpers(self, in_words: bool, target: Target) -> Helpers:
        form = {"in_words": in_words, "scalar": self.element.scalar}
        return helpers_in(TEMPLATES / "plain.wgsl", name=self.name, **form)
