"""Loads and stores. Picks the widest access that the address can be proved to allow."""

from collections.abc import Sequence

from wgslfuse.compiler.code import QUAD, Code, Value
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.compiler.lanes import Lanes, renamed
from wgslfuse.plan.dtypes import DType
from wgslfuse.symbolic.dynamic import is_dynamic, least, most, u32, u32_operand
from wgslfuse.symbolic.index import Index, Quotient, Remainder, Var
from wgslfuse.symbolic.shapes import ceil_div


def binding_names(group: Group) -> dict[Tensor, str]:
    """By position, so that no user's name can clash with WGSL or change the cache key."""
    loads = {tensor: f"in{i}" for i, tensor in enumerate(group.loads.values())}
    return loads | {tensor: f"out{i}" for i, tensor in enumerate(group.stores)}


class Memory:
    def __init__(self, group: Group, code: Code, lanes: Lanes) -> None:
        self.in_words: set[Tensor] = set()
        """The tensors that must be bound as arrays of words. The others are arrays of elements."""
        self.crossings: dict[Tensor, int] = {}
        """Tensors that are read across their memory, and how far apart their neighbours land."""
        self._code = code
        self._lanes = lanes
        self._names = binding_names(group)

    def load(self, tensor: Tensor, index: Index, label: str | None) -> Value:
        if (address := self._lanes.uniform(index)) is not None:
            return Value.scalar(self._element(tensor, address, label))
        if (first := self._lanes.consecutive(index)) is not None:
            if place := self._place(tensor, first):
                return self._pick(tensor, place, range(self._lanes.count), label)
        elif picked := self._load_pattern(tensor, index, label):
            return picked
        if run := self._run_length(index):
            return self._load_two_runs(tensor, index, run, label)
        if pitch := self._pitch(index):
            self.crossings[tensor] = pitch
        gathers = [f"{self._names[tensor]}_gather({quad})" for quad in self._lanes.each(index)]
        return Value(self._code.let_each(gathers, comment=label), is_vector=True)

    def store(
        self, tensor: Tensor, index: Index, value: Value, live: Value | None, owns_words: bool
    ) -> None:
        """`live` says which lanes are in range. A whole word may spill into the padding.

        A binding holds words or elements, so `owns_words` must be the same for all of its stores.
        """
        first = self._lanes.consecutive(index) if owns_words else None
        place = None if first is None else self._place(tensor, first)
        name, word = self._names[tensor], place[0] if place and not place[1] else None
        if word is None and (address := self._lanes.uniform(index)) is not None:
            with self._code.only_if(_first_lane(live)):
                self._code.line(f"{name}_put({address}, {_first_lane(value)});")
        elif word is None:
            for quad, addresses in enumerate(self._lanes.each(index)):
                mask = (
                    live.parts[quad]
                    if live and live.is_vector
                    else f"vec4({_first_lane(live) or 'true'})"
                )
                self._code.line(f"{name}_scatter({addresses}, {value.quad(quad)}, {mask});")
        else:
            with self._code.only_if(_first_lane(live)):
                self.store_words(tensor, word, value)

    def store_words(self, tensor: Tensor, word: Index, value: Value) -> None:
        self.in_words.add(tensor)
        name = self._names[tensor]
        if tensor.dtype is DType.F16:
            low, *high = map(value.quad, range(self._lanes.quads))
            bits = f"pack({low}, {high[0]})" if high else f"narrow(saturated({low}))"
            self._code.line(f"{name}[{word}] = {bits};")
            return
        words = ceil_div(tensor.node.size, QUAD)
        for quad in range(min(self._lanes.quads, most(words))):
            # A store past the end can land on the last element.
            may_overrun = quad and words % self._lanes.quads
            with self._code.only_if(f"{word + quad} < {u32(words)}" if may_overrun else None):
                self._code.line(f"{name}[{word + quad}] = {value.quad(quad)};")

    def _per_word(self, tensor: Tensor) -> int:
        return min(tensor.dtype.per_word, self._lanes.count)

    def _place(self, tensor: Tensor, first: Index) -> tuple[Index, int] | None:
        """The word that an address lies in, and how far into it, if that is a constant."""
        per_word = self._per_word(tensor)
        if (shift := first % per_word).terms or is_dynamic(shift.offset):
            return None
        return first // per_word, shift.offset

    def _load_pattern(self, tensor: Tensor, index: Index, label: str | None) -> Value | None:
        """For lanes that skip or repeat neighbouring elements, as the pairs of a RoPE do."""
        if not (pattern := self._lanes.pattern(index)):
            return None
        first, gaps = pattern
        place = self._place(tensor, first)
        if place and place[1] + max(gaps) < 2 * self._lanes.count:
            return self._pick(tensor, place, gaps, label)
        if len(set(gaps)) < len(gaps):
            return self._vector([self._element(tensor, first + gap, label) for gap in gaps])
        return None

    def _pick(
        self, tensor: Tensor, place: tuple[Index, int], gaps: Sequence[int], label: str | None
    ) -> Value:
        """Loads whole words and picks lanes from them, so a window's taps share their loads."""
        (word, shift), count = place, self._lanes.count
        picks = [shift + gap for gap in gaps]
        words = self._load_words(tensor, word, label)
        if picks == list(range(count)):
            return words
        quads = words.parts
        if max(picks) >= count:
            quads += self._load_words(tensor, word + count // self._per_word(tensor), None).parts
        return self._vector([f"{quads[pick // QUAD]}.{'xyzw'[pick % QUAD]}" for pick in picks])

    def _vector(self, lanes: Sequence[str]) -> Value:
        quads = [lanes[at : at + QUAD] for at in range(0, self._lanes.count, QUAD)]
        return Value(self._code.let_each([f"vec4f({', '.join(q)})" for q in quads]), is_vector=True)

    def _element(self, tensor: Tensor, address: Index, label: str | None) -> str:
        return self._code.let(f"{self._names[tensor]}_at({address})", comment=label)

    def _load_words(self, tensor: Tensor, word: Index, label: str | None) -> Value:
        self.in_words.add(tensor)
        name = self._names[tensor]
        words = [word + i for i in range(self._lanes.count // self._per_word(tensor))]
        # Padding may lie before the start. It is masked, but a constant there would not compile.
        loads = [f"{name}[{at if at.terms or most(at.offset) > 0 else Index()}]" for at in words]
        if tensor.dtype is DType.F16 and self._lanes.count > QUAD:
            octet = self._code.let(f"unpack({loads[0]})", comment=label)
            return Value((f"{octet}.lo", f"{octet}.hi"), is_vector=True)
        if tensor.dtype is DType.F16:
            loads = [f"widen({loads[0]})"]
        return Value(self._code.let_each(loads, comment=label), is_vector=True)

    def _run_length(self, index: Index) -> int | None:
        """The `n` for which `index` depends on `position / n` alone, if lanes span two runs."""
        var = self._lanes.position_in(index)
        divisors = [
            atom.by for atom in index.atoms() if isinstance(atom, Quotient) and atom.of == var.index
        ]
        run = min(divisors, key=least, default=0)
        if least(run) < self._lanes.reach(var):
            return None
        within = Var("within", run)
        by_run = index.substitute({var: Var("run", var.extent).index * run + within.index})
        return None if within in by_run.variables else run

    def _pitch(self, index: Index) -> int | None:
        """The step in position that reads the next element in memory, if it is not 1."""
        var = self._lanes.position_in(index)
        for atom, scale in index.terms:
            inner = atom.of.terms[0][0] if isinstance(atom, Remainder) else atom
            if scale == 1 and isinstance(inner, Quotient) and inner.of == var.index:
                return inner.by
        return None

    def _load_two_runs(self, tensor: Tensor, index: Index, run: int, label: str | None) -> Value:
        """Loads for the first lane and the last; each lane takes the one whose run it is in."""
        var = self._lanes.position_in(index)
        quads = self._lanes.each(var.index)
        first, last = f"{quads[0]}.x", f"{quads[-1]}.w"
        before = self._element(tensor, renamed(index, var, first), label)
        after = self._element(tensor, renamed(index, var, last), None)
        boundary = self._code.let(f"{last} / {u32_operand(run)} * {u32_operand(run)}", "i")
        past = self._code.let_each([f"{quad} >= vec4u({boundary})" for quad in quads], "past")
        picks = [f"select(vec4f({before}), vec4f({after}), {mask})" for mask in past]
        return Value(self._code.let_each(picks), is_vector=True)


def _first_lane(value: Value | None) -> str | None:
    return value.parts[0] + ".x" * value.is_vector if value else None
