"""f32: stored as it is computed, with a `vec4f` to a word."""

from collections.abc import Sequence

from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Piece, wgsl
from wgslfuse.compiler.wgsl.storage.loader import TEMPLATES, Loader
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import Index
from wgslfuse.symbolic.shapes import ceil_div


class F32Loader(Loader):
    def array_item(self, in_words: bool, target: Target) -> Piece:
        return "vec4f" if in_words else "f32"

    def load_words(self, code: Code, words: Sequence[Index], comment: str | None) -> Value:
        quads = (wgsl("{}[{}]", self.name, word) for word in words)
        return code.let(Value.vector(self.element, quads), comment=comment)

    def store_words(self, code: Code, first_word: Index, value: Value) -> None:
        words, quads = ceil_div(self.tensor.node.size, QUAD), self.lanes // QUAD
        for quad in range(min(quads, upper_bound(words))):
            # A store past the end can land on the last element.
            word, may_overrun = first_word + quad, quad and words % quads
            with code.only_if(wgsl("{} < {}", word, words) if may_overrun else None):
                code.line("{}[{}] = {};", self.name, word, value.quad(quad))

    def element_helpers(self, in_words: bool, target: Target) -> Helpers:
        return helpers_in(TEMPLATES / "f32.wgsl", name=self.name, in_words=in_words)
