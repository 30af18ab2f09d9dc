// Each thread computes {{lanes}} consecutive elements, so that it loads and stores 16 bytes at a time.
@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3u) {
#if folded
#define thread id.y * {{threads_across}}u + id.x
#else
#define thread id.x
#endif
#if pitch
    // An input is transposed: what is adjacent in it lies {{pitch}} words apart here. So threads take
    // words in tiles, {{tile_width}} wide and {{tile_height}} high, and use whole sectors of both.
    let thread = {{thread}};
    let tile = thread / {{tile_size}}u;
    let within = thread % {{tile_size}}u;
    let line = tile / {{tiles_across}}u * {{tile_height}}u + within / {{tile_width}}u;
    let column = tile % {{tiles_across}}u * {{tile_width}}u + within % {{tile_width}}u;
    let word = line * {{pitch}}u + column;
    if (column >= {{pitch}}u || line >= {{lines}}u || word >= {{words}}u) {
#else
    let word = {{thread}};
    if (word >= {{words}}u) {
#endif
        return;
    }
    {{body}}
}
