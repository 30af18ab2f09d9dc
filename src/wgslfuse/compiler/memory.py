"""Loads and stores. Picks the widest access that the address can be proved to allow."""

from wgslfuse.compiler.code import QUAD, Code, Value
from wgslfuse.compiler.groups import Group, Tensor
from wgslfuse.core.dtypes import DType
from wgslfuse.core.index import Index, Quotient, Var
from wgslfuse.core.shapes import ceil_div


def binding_names(group: Group) -> dict[Tensor, str]:
    """By position, so that no user's name can clash with WGSL or change the cache key."""
    loads = {tensor: f"in{i}" for i, tensor in enumerate(group.loads.values())}
    return loads | {tensor: f"out{i}" for i, tensor in enumerate(group.stores)}


class Memory:
    def __init__(self, group: Group, code: Code) -> None:
        self.lanes = group.lanes
        self.quads = self.lanes // QUAD
        self._code = code
        self._names = binding_names(group)
        self._lane = Var("lane", self.lanes)
        self._first: dict[Var, Index] = {}

    def spread(self, name: str, extent: int, first: Index) -> Var:
        """A position that is `first` in a thread's first lane, and counts up across the others."""
        var = Var(name, extent)
        self._first[var] = first
        return var

    def positions(self, var: Var) -> tuple[str, ...]:
        """A spread position in each lane, as `vec4u`s."""
        first = self._first[var]
        start = "" if first == Index() else f"{first} + "
        lanes = [range(quad * QUAD, (quad + 1) * QUAD) for quad in range(self.quads)]
        offsets = [", ".join(f"{lane}u" for lane in quad) for quad in lanes]
        return self._code.let_each([f"{start}vec4u({offset})" for offset in offsets], "i")

    def load(self, tensor: Tensor, index: Index, label: str | None) -> Value:
        var = self._spread_in(index)
        address = self._by_lane(index)
        if var is None or self._lane not in address.variables:
            return Value.scalar(self._element(tensor, address, label))
        if (word := self._aligned_word(tensor, address)) is not None:
            return self._words(tensor, word, label)
        if run := self._run_length(index, var):
            return self._two_runs(tensor, index, var, run, label)
        addresses = self._code.let_each(self._in_each_lane(index, var), "i")
        gathers = [f"{self._names[tensor]}_gather({quad})" for quad in addresses]
        return Value(self._code.let_each(gathers, comment=label), is_vector=True)

    def store_words(self, tensor: Tensor, first: Index, value: Value) -> None:
        """Stores all lanes, starting at the element `first`, which begins a word."""
        name, word = self._names[tensor], first // tensor.dtype.per_word
        if tensor.dtype is DType.F16:
            self._code.line(f"{name}[{word}] = pack({value.quad(0)}, {value.quad(1)});")
            return
        words = ceil_div(tensor.node.size, QUAD)
        for quad in range(min(self.quads, words)):
            store = f"{name}[{word + quad}] = {value.quad(quad)};"
            if quad and words % self.quads:  # A store past the end can land on the last element.
                with self._code.block(f"if ({word + quad} < {words}u)"):
                    self._code.line(store)
            else:
                self._code.line(store)

    def _spread_in(self, index: Index) -> Var | None:
        return next((var for var in index.variables if var in self._first), None)

    def _by_lane(self, index: Index) -> Index:
        var = self._spread_in(index)
        return index.substitute({var: self._first[var] + self._lane.index}) if var else index

    def _in_each_lane(self, index: Index, var: Var) -> list[str]:
        return [str(_renamed(index, var, name)) for name in self.positions(var)]

    def _aligned_word(self, tensor: Tensor, address: Index) -> Index | None:
        first, per_word = address - self._lane.index, tensor.dtype.per_word
        if self._lane in first.variables or per_word > self.lanes:
            return None
        return first // per_word if first.is_multiple_of(per_word) else None

    def _element(self, tensor: Tensor, address: Index, label: str | None) -> str:
        return self._code.let(f"{self._names[tensor]}_at({address})", comment=label)

    def _words(self, tensor: Tensor, word: Index, label: str | None) -> Value:
        name = self._names[tensor]
        if tensor.dtype is DType.F16:
            octet = self._code.let(f"unpack({name}[{word}])", comment=label)
            return Value((f"{octet}.lo", f"{octet}.hi"), is_vector=True)
        last = ceil_div(tensor.node.size, QUAD) - 1
        loads = [f"{name}[{word + min(quad, last)}]" for quad in range(self.quads)]
        return Value(self._code.let_each(loads, comment=label), is_vector=True)

    def _run_length(self, index: Index, var: Var) -> int | None:
        """The `n` for which `index` depends on `var / n` alone, if lanes span two runs at most."""
        divisors = [
            atom.by for atom in index.atoms() if isinstance(atom, Quotient) and atom.of == var.index
        ]
        run = min(divisors, default=0)
        if run < self.lanes:
            return None
        within = Var("within", run)
        by_run = index.substitute({var: Var("run", var.extent).index * run + within.index})
        return None if within in by_run.variables else run

    def _two_runs(
        self, tensor: Tensor, index: Index, var: Var, run: int, label: str | None
    ) -> Value:
        """Loads for the first lane and the last; each lane takes the one whose run it is in."""
        quads = self.positions(var)
        first, last = f"{quads[0]}.x", f"{quads[-1]}.w"
        before = self._element(tensor, _renamed(index, var, first), label)
        after = self._element(tensor, _renamed(index, var, last), None)
        boundary = self._code.let(f"{last} / {run}u * {run}u", "i")
        past = self._code.let_each([f"{quad} >= vec4u({boundary})" for quad in quads], "past")
        picks = [f"select(vec4f({before}), vec4f({after}), {mask})" for mask in past]
        return Value(self._code.let_each(picks), is_vector=True)


def _renamed(index: Index, var: Var, name: str) -> Index:
    return index.substitute({var: Var(name, var.extent).index})
