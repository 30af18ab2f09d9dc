"""Loads and stores. Picks the widest access that the address can be proved to allow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from math import gcd

from wgslfuse.compiler.ir.groups import Group, Tensor
from wgslfuse.compiler.wgsl.accesses import (
    ELEMENT_STORES,
    INDEXED_LOADS,
    RAGGED_LOADS,
    STRIDED_LOADS,
    Accesses,
)
from wgslfuse.compiler.wgsl.code import Code
from wgslfuse.compiler.wgsl.expr import Expr, as_expr, bracketed, call, wgsl
from wgslfuse.compiler.wgsl.lanes import Lanes, renamed
from wgslfuse.compiler.wgsl.storage import loaders_for
from wgslfuse.compiler.wgsl.values import Value
from wgslfuse.plan.dtypes import DType
from wgslfuse.plan.elements import ElementType
from wgslfuse.symbolic.dynamic import (
    Extent,
    common_factor,
    is_dynamic,
    lower_bound,
    nominal,
    upper_bound,
)
from wgslfuse.symbolic.index import MAX_ELEMENTS, ZERO, Index, Quotient, Var

_MAX_SPANS = 4
"""Of as many elements as there are lanes. Lanes that lie further apart are loaded one by one."""

_Place = tuple[Index, int]
"""Where a load starts, and how many elements into it an address lies."""


class Memory:
    def __init__(self, group: Group, code: Code, lanes: Lanes, may_slide: bool) -> None:
        self.accesses = Accesses()
        self.has_gathered = False
        """Whether a thread loads its lanes one by one anywhere."""
        self.shared_spans = 0
        """So many are loaded as words in any case, if a thread will use the other lanes too."""
        self.takes_blocks = False
        """Whether a thread whose lanes lie in different words will use all of each."""
        self._may_slide = may_slide
        self._slides: dict[Tensor, list[Index]] = defaultdict(list)
        self._code = code
        self._lanes = lanes
        self._loaders = loaders_for(group, lanes.count)

    @contextmanager
    def seldom(self) -> Iterator[None]:
        """For code that few threads run. How it reads does not count."""
        before = dict(self.accesses.slow), self.has_gathered
        yield
        self.accesses.slow, self.has_gathered = before

    def load(self, tensor: Tensor, index: Index, label: str | None) -> Value:
        if (address := self._lanes.uniform(index)) is not None:
            return self._element(tensor, address, label)
        if (first := self._lanes.consecutive(index)) is not None:
            if place := self._place(tensor, first) or self._slid_place(tensor, first):
                return self._pick(tensor, place, range(self._lanes.count), label)
        elif units := self._pairs(tensor, index):
            loads = (call(f"{self._loaders[tensor].name}_pairs", *two) for two in units)
            return self._code.let(Value.vector(ElementType.F32, loads), comment=label)
        elif picked := self._load_pattern(tensor, index, label):
            return picked
        is_scattered = self._lanes.is_scattered(index)
        if not is_scattered and (run := self._run_length(index)):
            return self._load_two_runs(tensor, index, run, label)
        self.has_gathered = True
        self._note_gather(tensor, index)
        loader = self._loaders[tensor]
        gathers = (call(f"{loader.name}_gather", quad) for quad in self._lanes.each(index).parts)
        return self._code.let(Value.vector(loader.element, gathers), comment=label)

    def store(
        self, tensor: Tensor, index: Index, value: Value, live: Value | None, owns_words: bool
    ) -> None:
        """`live` says which lanes are in range. A whole word may spill into the padding.

        `owns_words` says that no other thread writes any part of the words that these lanes lie in.
        A binding holds words or elements, so it must be the same for all of a tensor's stores.
        """
        first = self._lanes.consecutive(index) if owns_words else None
        place = None if first is None else self._place(tensor, first)
        name = self._loaders[tensor].name
        if place and not place[1]:
            with self._code.only_if(live):
                self.store_words(tensor, place[0] // self._per_word(tensor), value)
            return
        all_lanes = wgsl("vec4({})", live.first_lane if live else "true")
        masks = live.parts if live and live.is_vector else [all_lanes] * self._lanes.quads
        if units := self._pairs(tensor, index):
            for quad, (two, mask) in enumerate(zip(units, masks, strict=True)):
                self._code.line("{};", call(f"{name}_put_pairs", *two, value.quad(quad), mask))
            return
        self.accesses.slow[tensor] = ELEMENT_STORES
        if (address := self._lanes.uniform(index)) is not None:
            with self._code.only_if(live):
                self._code.line("{};", call(f"{name}_put", address, value.first_lane))
        else:
            for quad, at in enumerate(self._lanes.each(index).parts):
                self._code.line("{};", call(f"{name}_scatter", at, value.quad(quad), masks[quad]))

    def word(self, tensor: Tensor, word: Index) -> Expr:
        """As it lies in the binding."""
        self.accesses.in_words.add(tensor)
        return self._loaders[tensor].word(_readable(word))

    def store_words(self, tensor: Tensor, word: Index, value: Value) -> None:
        self.accesses.in_words.add(tensor)
        self._loaders[tensor].store_words(self._code, word, value)

    def _pairs(self, tensor: Tensor, index: Index) -> list[tuple[Index, Index]] | None:
        """The two u32s of each quad, if the lanes are whole pairs of f16 that lie apart."""
        if tensor.dtype is not DType.F16 or tensor.holds_scales:
            return None
        if not (self._lanes.are_paired(index) and (pattern := self._lanes.pattern(index))):
            return None
        first, gaps = pattern
        pairs = zip(gaps[::2], gaps[1::2], strict=True)
        if not first.is_multiple_of(2) or any(low % 2 or high != low + 1 for low, high in pairs):
            return None
        self.accesses.in_pairs.add(tensor)
        units = [self._named(first // 2) + gap // 2 for gap in gaps[::2]]
        return list(zip(units[::2], units[1::2], strict=True))

    def _note_gather(self, tensor: Tensor, index: Index) -> None:
        if self._lanes.is_scattered(index):
            self.accesses.slow[tensor] = INDEXED_LOADS
            return
        ramp = self._lanes.ramp_in(index)
        first, second = (index.substitute({ramp: ZERO + lane}) for lane in (0, 1))
        is_strided = abs(nominal((second - first).offset)) > 1
        self.accesses.slow[tensor] = STRIDED_LOADS if is_strided else RAGGED_LOADS

    def _per_word(self, tensor: Tensor) -> int:
        return self._loaders[tensor].per_word

    def _place(self, tensor: Tensor, first: Index) -> _Place | None:
        """Of an address, if how far it lies into its word is a constant."""
        per_word = self._per_word(tensor)
        if (shift := first % per_word).terms or is_dynamic(shift.offset):
            return None
        return first - shift, nominal(shift.offset)

    def _slid_place(self, tensor: Tensor, first: Index) -> _Place | None:
        """Of any other address. It is in step with a load nearby, so that they share words."""
        if not (self._may_slide and self._loaders[tensor].can_slide):
            return None
        count = self._lanes.count
        for start in self._slides[tensor]:
            gap = first - start
            if not gap.terms and isinstance(gap.offset, int) and abs(gap.offset) < 2 * count:
                return first - gap.offset % count, gap.offset % count
        # From a multiple of all that the address is known to move by, fewer steps are left to take.
        known = gcd(*(nominal(common_factor(count, scale)) for _, scale in first.terms))
        shift = first.offset % known if known and isinstance(first.offset, int) else 0
        self._slides[tensor].append(first - shift)
        self.accesses.has_slid = True
        return first - shift, shift

    def _load_pattern(self, tensor: Tensor, index: Index, label: str | None) -> Value | None:
        """For lanes that skip or repeat neighbouring elements, as the pairs of a RoPE do."""
        if not (pattern := self._lanes.pattern(index)):
            return None
        first, gaps = pattern
        place, count = self._place(tensor, first), self._lanes.count
        if not place and count // 2 <= max(gaps) < count:
            place = self._slid_place(tensor, first)
        # A load for each lane is no gain, unless it is no wider than that of one byte.
        spans = _MAX_SPANS if tensor.dtype.storage.bits <= 8 else min(_MAX_SPANS, count - 1)
        are_near = place and (place[1] + max(gaps)) // count < max(spans, self.shared_spans)
        are_in_a_block = self.takes_blocks and all(gap % count == 0 for gap in gaps)
        if place and (are_near or are_in_a_block):
            return self._pick(tensor, place, gaps, label)
        if len(set(gaps)) < len(gaps):
            elements = [self._element(tensor, first + gap, label).first_lane for gap in gaps]
            return self._vector(tensor, elements)
        return None

    def _pick(self, tensor: Tensor, place: _Place, gaps: Sequence[int], label: str | None) -> Value:
        """Loads whole words and picks lanes from them, so a window's taps share their loads."""
        (start, shift), count = place, self._lanes.count
        picks = [shift + gap for gap in gaps]
        words = self._load_words(tensor, start, label)
        if picks == list(range(count)):
            return words
        spans = {
            span: self._load_words(tensor, start + span * count, None) if span else words
            for span in sorted({pick // count for pick in picks})
        }
        return self._vector(tensor, [spans[pick // count].lane(pick % count) for pick in picks])

    def _vector(self, tensor: Tensor, lanes: Sequence[Expr]) -> Value:
        element = self._loaders[tensor].element
        return self._code.let(Value.vector(element, self._lanes.in_quads(element.vector, lanes)))

    def _element(self, tensor: Tensor, address: Index, label: str | None) -> Value:
        loader = self._loaders[tensor]
        loaded = Value.scalar(loader.element, call(f"{loader.name}_at", address))
        return self._code.let(loaded, comment=label)

    def _load_words(self, tensor: Tensor, start: Index, label: str | None) -> Value:
        loader, step = self._loaders[tensor], self._per_word(tensor)
        offsets, skip = range(0, self._lanes.count + step, step), start % step
        # Each is divided apart, since padding may put the first below 0, where a u32 wraps.
        words = [(start + offset) // step for offset in offsets]
        if skip == ZERO:
            return loader.decode_words(
                self._code, [self.word(tensor, w) for w in words[:-1]], label
            )
        named = (self._named(word) for word in words)
        held = [self._code.bind((self.word(tensor, word),), "held")[0] for word in named]
        slid = [loader.slide(low, high, skip) for low, high in pairwise(held)]
        return loader.decode_words(self._code, slid, label)

    def _named(self, word: Index) -> Index:
        """With all but its offset bound, as neighbouring words share that."""
        if len(word.terms) < 2:
            return word
        [name] = self._code.bind((as_expr(Index(word.terms)),), "word")
        return Var(name.text, MAX_ELEMENTS).index + word.offset

    def _run_length(self, index: Index) -> Extent | None:
        """The `n` for which `index` depends on `position / n` alone, if lanes span two runs."""
        ramp = self._lanes.ramp_in(index)
        divisors = [a.by for a in index.atoms if isinstance(a, Quotient) and a.of == ramp.index]
        run = min(divisors, key=lower_bound, default=0)
        if lower_bound(run) < self._lanes.reach(ramp):
            return None
        within = Var("within", run)
        by_run = index.substitute({ramp: Var("run", ramp.extent).index * run + within.index})
        return None if within in by_run.variables else run

    def _load_two_runs(self, tensor: Tensor, index: Index, run: Extent, label: str | None) -> Value:
        """Loads for the first lane and the last; each lane takes the one whose run it is in."""
        ramp, code = self._lanes.ramp_in(index), self._code
        quads = self._lanes.each(ramp.index).parts
        first, last = f"{quads[0].text}.x", f"{quads[-1].text}.w"
        before = self._element(tensor, renamed(index, ramp, first), label)
        after = self._element(tensor, renamed(index, ramp, last), None)
        [boundary] = code.bind((wgsl("{0} / {1} * {1}", last, bracketed(run)),), "i")
        tests = (wgsl("{} >= vec4u({})", quad, boundary) for quad in quads)
        is_past = code.let(Value.vector(ElementType.BOOL, tests), "past")
        return code.let(is_past.select(before, after, self._lanes.quads))


def _readable(word: Index) -> Index:
    """Padding may lie before the start. It is masked, but a constant there would not compile."""
    return word if word.terms or upper_bound(word.offset) > 0 else ZERO
