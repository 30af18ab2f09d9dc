"""The pointwise family: each thread owns whole 16-byte words of the flat outputs.

It has no anchors, and takes every Group that has none.
"""

from pathlib import Path

from wgslfuse.compiler.family import KernelFamily
from wgslfuse.compiler.ir.domain import Domain
from wgslfuse.compiler.ir.groups import Group
from wgslfuse.compiler.kernels.pointwise.inputs import Inputs
from wgslfuse.compiler.kernels.pointwise.settings import PointwiseSettings, settings_for
from wgslfuse.compiler.kernels.pointwise.words import (
    write_planes,
    write_stores,
    write_tile,
)
from wgslfuse.compiler.wgsl.emitter import Emitter
from wgslfuse.compiler.wgsl.entry_point import EntryPoint
from wgslfuse.compiler.wgsl.expr import as_expr, bracketed
from wgslfuse.compiler.wgsl.grid import Grid
from wgslfuse.compiler.wgsl.templates import render
from wgslfuse.plan.target import Target
from wgslfuse.symbolic.shapes import ceil_div

_TEMPLATE = Path(__file__).with_name("pointwise.wgsl")


class PointwiseFamily(KernelFamily[PointwiseSettings]):
    def runs(self, domain: Domain | None) -> bool:
        return domain is None

    def candidates(self, group: Group, target: Target) -> list[PointwiseSettings]:
        return list(dict.fromkeys(settings_for(group, target)))

    def write(self, group: Group, settings: PointwiseSettings, target: Target) -> EntryPoint:
        inputs, lanes, threads = Inputs(group), group.lanes, settings.threads
        words, lines = ceil_div(inputs.size, lanes), inputs.shifted_lines
        in_tiles = inputs.blocks if settings.words > 1 else inputs.tiles
        tiles = in_tiles(settings.tile_width, settings.tile_height)
        emitter = Emitter(group, lanes, may_slide=True)
        if tiles and tiles.length % lanes == 0 and inputs.has_one_size:
            write_tile(emitter, group, tiles)
        else:
            write_stores(emitter, group, range(0, settings.words * threads, threads))
        if planes := inputs.planes:
            by_pixel = Emitter(group, lanes)
            write_planes(by_pixel, group, planes, words // planes.extent)
            if by_pixel.memory.has_gathered:  # It pays only where the planes share whole loads.
                planes = None
            else:
                emitter, tiles, words = by_pixel, None, words // planes.extent
        turns = tiles.threads if tiles else ceil_div(words, settings.words)
        grid = Grid.of(ceil_div(turns, threads), target)
        code = render(
            _TEMPLATE,
            threads=threads,
            lanes=lanes,
            words=as_expr(words),
            folded=grid.is_folded,
            threads_across=bracketed(grid.across * threads),
            tiled=bool(tiles),
            shifted=bool(lines),
            paired=settings.words > 1,
            word_count="two" if settings.words == 2 else settings.words,
            skipped=threads * (settings.words - 1),
            body=emitter.code.finished(),
            **(tiles.template_values() if tiles else {}),
        )
        schedule = f"pointwise, {lanes * settings.words} elements per thread"
        if tiles:
            schedule += f", in tiles for a {'stencil' if lines else 'transpose'}"
        elif planes:
            schedule += f", in each of {planes.extent} planes"
        return EntryPoint(code, grid, threads, lanes, schedule, emitter.memory.accesses)
