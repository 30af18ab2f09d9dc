"""A user's WGSL after preprocessing, as tokens that know where they were written."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from wgslfuse.compiler.wgsl.preprocessor import TracedLine
from wgslfuse.plan.source import code_spans
from wgslfuse.support.errors import CompileError, Location

MAX_EXPRESSION_DEPTH = 1000
"""wgpu's compiler recurses once for each level, and the process dies when its stack runs out."""

BRACKETS = {"(": ")", "[": "]", "{": "}"}

_HEXADECIMAL = r"0[xX][\da-fA-F.]+(?:[pP][+-]?\d+)?\w*"
_DECIMAL = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?\w*"
_WORD = r"(?:\w|[^\x00-\x7f\s\u200e\u200f])+"
_TOKEN = re.compile(rf"{_HEXADECIMAL}|{_DECIMAL}|{_WORD}|/\*|[^\s\u200e\u200f]")


@dataclass(frozen=True)
class Token:
    """A name, a number, or one character of punctuation."""

    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_name(self) -> bool:
        return self.text.isidentifier()

    @property
    def is_number(self) -> bool:
        return self.text.removeprefix(".")[:1].isdecimal()


Tokens = Sequence[Token]


class Source:
    def __init__(self, lines: Sequence[TracedLine]) -> None:
        self.lines = lines
        self.text = "".join(f"{line.text}\n" for line in lines)
        self._starts = [0, *accumulate(len(line.text) + 1 for line in lines)]
        if (at := self.text.find("\0")) >= 0:  # wgpu would take it for the end of the text.
            raise self.error([Token("\0", at)], "WGSL does not allow a null character")
        self.tokens = list(self._tokens())
        self._check_nesting()

    def locate(self, tokens: Tokens) -> Location:
        """As much of `tokens` as stands on the first one's line."""
        number = bisect_right(self._starts, tokens[0].start) - 1
        line, offset = self.lines[number], self._starts[number]
        return line.locate(tokens[0].start - offset, min(tokens[-1].end - offset, len(line.text)))

    def error(self, tokens: Tokens, message: str, hint: str | None = None) -> CompileError:
        return CompileError(message, self.locate(tokens), hint)

    def _tokens(self) -> Iterator[Token]:
        for start, end in code_spans(self.text):
            for found in _TOKEN.finditer(self.text, start, end):
                token = Token(found[0], found.start())
                if token.text == "/*":
                    raise self.error([token], "this comment never ends")
                yield token

    def _check_nesting(self) -> None:
        opened: list[tuple[Token, int]] = []
        depth = 0
        for token in self.tokens:
            if token.text in BRACKETS:
                depth = 0 if token.text == "{" else depth + 1
                opened.append((token, depth))
            elif token.text in BRACKETS.values():
                if not opened:
                    raise self.error([token], f"this '{token.text}' closes nothing")
                opener, depth = opened.pop()
                if token.text != BRACKETS[opener.text]:
                    raise self.error([opener], f"this '{opener.text}' is never closed")
            elif token.text in (",", ";"):
                depth = opened[-1][1] if opened else 0
            elif token.text in "+-*/%&|^!~":
                depth += 1
            if depth > MAX_EXPRESSION_DEPTH:
                raise self.error([token], "this expression is too deep", "split it with `let`")
        if opened:
            opener, _ = opened[-1]
            raise self.error([opener], f"this '{opener.text}' is never closed")
