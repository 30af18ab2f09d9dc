#include "../../wgsl/grid.wgsl"
    let tile_of_rows = {{row_tile}};
    let tiles_seen = (keys_seen({{last_row}}) + {{keys}}u - 1u) / {{keys}}u;
#if split
    let share = (tiles_seen + {{parts}} - 1u) / {{parts}};
    let start = ({{part}}) * share;
    let end = min(start + share, tiles_seen);
    part = {{part}};
#else
    let start = 0u;
    let end = tiles_seen;
#endif
    batch = {{batch}};
    row_tile = tile_of_rows;
