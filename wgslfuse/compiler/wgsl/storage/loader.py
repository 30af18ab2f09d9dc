"""What a storage type must say for kernels to read and write it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, Piece, call, wgsl
from wgslfuse.compiler.wgsl.templates import Helpers, helpers_in
from wgslfuse.compiler.wgsl.values import QUAD, Value
from wgslfuse.plan.elements import ElementType
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.dynamic import upper_bound
from wgslfuse.symbolic.index import Index
from wgslfuse.symbolic.shapes import ceil_div

TEMPLATES = Path(__file__).parent


@dataclass(frozen=True)
class Loader(ABC):
    """For one binding of one kernel.

    `Memory` decides which kind of access an address allows. A binding that has any access of whole
    words is an array of words (`in_words`), and otherwise an array of elements. Where a thread has
    fewer lanes than 16 bytes hold elements, a word is just those lanes.
    """

    name: str
    tensor: Tensor
    lanes: int
    is_store: bool
    may_be_negative: bool

    @property
    def element(self) -> ElementType:
        return self.tensor.dtype.storage.element

    @property
    def per_word(self) -> int:
        return min(self.tensor.dtype.per_word, self.lanes)

    @abstractmethod
    def array_item(self, in_words: bool, target: Target) -> Piece:
        """The `T` of the binding's `array<T>`."""

    def word(self, word: Index) -> Expr:
        """As it lies in the binding."""
        return wgsl("{}[{}]", self.name, word)

    @property
    def can_slide(self) -> bool:
        return self.tensor.dtype.storage.bits >= 16

    def slide(self, low: Expr, high: Expr, skip: Index) -> Expr:
        """The word that starts `skip` elements into `low`. Words of f16 must be bound as bits."""
        if self.tensor.dtype.storage.bits == 32:
            return call("slide32", low, high, skip)
        if self.per_word == QUAD:
            return call("slide16_quad", low, high, skip)
        if skip.is_multiple_of(2):
            return call("slide32", low, high, skip // 2)
        return call("slide16", low, high, skip)

    @abstractmethod
    def decode_words(self, code: Code, words: Sequence[Expr], comment: str | None) -> Value:
        """Binds the elements of these words, which fill the lanes."""

    @abstractmethod
    def store_word(self, code: Code, word: Index, quads: Sequence[Expr]) -> None: ...

    def store_words(self, code: Code, first_word: Index, value: Value) -> None:
        """Those that the lanes fill."""
        words, count = ceil_div(self.tensor.node.size, self.per_word), self.lanes // self.per_word
        quads = self.per_word // QUAD
        for number in range(min(count, upper_bound(words))):
            # A store past the end can land on the last element.
            word, may_overrun = first_word + number, number and words % count
            with code.only_if(wgsl("{} < {}", word, words) if may_overrun else None):
                self.store_word(code, word, [value.quad(number * quads + q) for q in range(quads)])

    @abstractmethod
    def element_helpers(self, in_words: bool, target: Target) -> Helpers:
        """`<name>_at(i)` and `<name>_put(i, value)`, which load and store one element."""

    def shared_helpers(self, target: Target) -> Helpers:
        """Those that serve every binding of this type."""
        return {}

    def features(self, target: Target) -> frozenset[str]:
        """The optional ones that its code needs."""
        return frozenset()

    @staticmethod
    def puts_atomically(target: Target) -> bool:
        """Whether neighbouring elements share a u32, which makes storing one of them slow."""
        return False

    def accessors(self, in_words: bool, target: Target) -> Helpers:
        fours = helpers_in(TEMPLATES / "scattered.wgsl", name=self.name, vector=self.element.vector)
        return {**self.element_helpers(in_words, target), **fours}
