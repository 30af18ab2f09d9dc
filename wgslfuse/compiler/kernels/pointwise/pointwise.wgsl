// Each thread computes {{lanes}} consecutive elements, so that it loads and stores 16 bytes at a time.
@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3u) {
#if folded
#define thread id.y * {{threads_across}} + id.x
#else
#define thread id.x
#endif
#if tiled
#if shifted
    // Neighbouring lines read the same input. So threads take words in tiles, {{width}} wide and {{height}} high,
    // which find most of their loads in the nearest cache.
#else
    // An input is transposed. So threads take words in tiles, {{width}} wide and {{height}} high, whose lines
    // are neighbours in that input, and use whole sectors of both.
#if paired
    // Each line here stands for {{lanes}}, so that a thread turns a square block in its registers.
#endif
#endif
    let thread = {{thread}};
    let tile = thread / ({{width}}u * {{height}}u);
    let within = thread % ({{width}}u * {{height}}u);
    let line = tile / {{across}} * {{height}}u + within / {{width}}u;
    let column = tile % {{across}} * {{width}}u + within % {{width}}u;
    let word = {{tiled_word}};
    if (line >= {{lines}} || column >= {{columns}} || word >= {{line_end}}) {
#else
#if paired
    // It takes {{word_count}} words, a workgroup apart, to have more loads in flight.
    let thread = {{thread}};
    let word = thread + thread / {{threads}}u * {{skipped}}u;
#else
    let word = {{thread}};
#endif
    if (word >= {{words}}) {
#endif
        return;
    }
    {{body}}
}
