"""How workgroups divide attention into tiles. `locate.wgsl` finds a workgroup's own."""

from dataclasses import dataclass

from wgslfuse.compiler.kernels.attention.domain import Attention
from wgslfuse.compiler.wgsl.expr import bracketed
from wgslfuse.symbolic.dynamic import Extent
from wgslfuse.symbolic.index import Index, Var
from wgslfuse.symbolic.shapes import ceil_div

_FETCHED_AHEAD = 2


@dataclass(frozen=True)
class Tile:
    """A workgroup takes so many `rows` of queries, and so many `keys` at a step."""

    rows: int
    keys: int

    def workgroups(self, attention: Attention) -> Extent:
        return ceil_div(attention.rows, self.rows) * attention.batch * attention.parts

    def first_row(self, attention: Attention) -> Index:
        return Var("row_tile", ceil_div(attention.rows, self.rows)).index * self.rows

    def first_key(self, attention: Attention) -> Index:
        """Of the tile that the WGSL variable `tile` numbers."""
        return Var("tile", ceil_div(attention.keys, self.keys) + _FETCHED_AHEAD).index * self.keys

    def place(self, attention: Attention) -> dict[str, object]:
        group = Var("group", self.workgroups(attention)).index
        batch, tiles = attention.batch, ceil_div(attention.rows, self.rows)
        if attention.causal:  # The longest go first, so that the last to start are short.
            place = {"batch": group % batch, "row_tile": group // batch % tiles * -1 + (tiles - 1)}
        else:
            place = {"row_tile": group % tiles, "batch": group // tiles % batch}
        return {
            **place,
            "part": group // (batch * tiles),
            "parts": bracketed(attention.parts),
            "split": attention.is_split,
            "keys": self.keys,
            "hides": attention.causal or attention.keys % self.keys != 0,
            "first_row": self.first_row(attention),
            "last_row": (Var("tile_of_rows", tiles).index + 1) * self.rows - 1,
        }

    def __str__(self) -> str:
        return f"{self.rows} queries to a workgroup, {self.keys} keys at a step"
