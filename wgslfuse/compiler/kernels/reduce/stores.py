"""The stores of a reduce kernel that have a value for each element of a row."""

from collections.abc import Sequence

from wgslfuse.compiler.ir.groups import Tensor
from wgslfuse.compiler.kernels.reduce.seat import Seat, Slot
from wgslfuse.compiler.wgsl.emitter import Results
from wgslfuse.compiler.wgsl.staging import Destination, Held
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div


class ElementStores:
    def __init__(self, seat: Seat, tensors: Sequence[Tensor]) -> None:
        position = seat.emitter.group.position_of(tensors[0])
        assert position
        self._position = position
        self._seat = seat
        self._emitter = seat.emitter
        self._schedule = seat.schedule
        self._tensors = tensors

    def write(self) -> None:
        self._emitter.code.paragraph()
        self._seat.over_the_row(self._staged if self._schedule.tile else self._direct)

    def _element(self, slot: Slot) -> Index:
        return self._schedule.rows.at(self._position, self._seat.stack, slot.col)

    def _values(self, slots: Sequence[Slot]) -> list[Results]:
        return [self._emitter.results(self._tensors, self._element(slot)) for slot in slots]

    def _direct(self, _: Index, slots: Sequence[Slot]) -> None:
        owns_words = self._schedule.walk.is_consecutive and self._fills_words()
        for slot, values in zip(slots, self._values(slots), strict=True):
            across, along = self._seat.row_live, slot.live
            of_lanes, of_thread = (along, across) if self._schedule.rows.along else (across, along)
            with self._emitter.only_if(of_thread):
                self._emitter.store_all(values, self._element(slot), of_lanes, owns_words)

    def _fills_words(self) -> bool:
        """Whether any thread's lanes are a word, and not just those at some place."""
        rows, lanes = self._schedule.rows, self._emitter.lanes
        row, col = Var("row", rows.count).index, Var("col", rows.length).index
        extent = rows.length if rows.along else rows.count
        ramp = lanes.ramp(extent, Var("word", ceil_div(extent, lanes.count)).index * lanes.count)
        row, col = (row, ramp.index) if rows.along else (ramp.index, col)
        return lanes.is_a_word(self._address(row, col))

    def _staged(self, start: Index, slots: Sequence[Slot]) -> None:
        seat, schedule, values = self._seat, self._schedule, self._values(slots)
        rows, tile, width = schedule.rows, schedule.tile, schedule.load_columns
        assert tile
        loads = ceil_div(tile.columns, width)
        for first in range(0, len(slots), loads):
            col = start + first * width
            to = Destination(self._address, seat.first_turn, col, rows.count, rows.length)
            for tensor in self._tensors:
                results = [
                    Held(*seat.in_the_tile(load), values[first + load][tensor], slot.live)
                    for load, slot in enumerate(slots[first : first + loads])
                ]
                tile.store(self._emitter, tensor, results, to)

    def _address(self, row: Index, col: Index) -> Index:
        """For a row and a column as the walk counts them."""
        walk = self._schedule.walk
        return walk.rows.at(self._position, walk.row(row), walk.col(col))
