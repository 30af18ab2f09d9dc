// Each thread computes {{lanes}} consecutive elements, so that it loads and stores 16 bytes at a time.
@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3u) {
#if folded
    let word = id.y * {{threads_across}}u + id.x;
#else
    let word = id.x;
#endif
    if (word >= {{words}}u) {
        return;
    }
    {{body}}
}
