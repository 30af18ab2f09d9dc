"""Brings tiles of q, k and v into workgroup memory, by way of registers."""

from collections.abc import Iterator

from wgslfuse.compiler.kernels.attention.operands import Operand
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr
from wgslfuse.compiler.wgsl.shares import shares
from wgslfuse.symbolic.index import Index


class Copier:
    """Writes a `fetch`, which starts the loads, and a `stash`, which waits for them."""

    def __init__(self, threads: int, registers: Code) -> None:
        self.fetch, self.stash = Code(), Code()
        self._threads, self._registers = threads, registers

    def items(self, operand: Operand, lines: int, words: int) -> Iterator[tuple[Index, Index, str]]:
        """The line and the word of each of a thread's items, and the register that holds it."""
        for number, share in enumerate(shares(lines * words, self._threads)):
            held = f"{operand.name}_next{number}"
            self._registers.line("var<private> {}: {};", held, operand.type)
            with self.stash.only_if(share.is_own):
                yield *operand.place(share.item, lines, words), held

    def values(self, name: str) -> dict[str, Expr]:
        return {f"fetch_{name}": self.fetch.finished(), f"stash_{name}": self.stash.finished()}
