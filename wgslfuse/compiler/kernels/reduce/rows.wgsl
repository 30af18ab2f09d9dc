#for array in partials
var<workgroup> {{array}};
#endfor

// {{summary}}
@compute @workgroup_size({{threads}})
#if shuffles
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(local_invocation_index) local: u32,
    @builtin(num_subgroups) subgroups: u32,
    @builtin(subgroup_size) width: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) place: u32,
) {
    // Shuffles need subgroups that are full and wide enough. WGSL does not say which threads share
    // one, so number the threads by subgroup.
    let can_shuffle = width >= {{shuffle_width}}u && subgroups * width == {{threads}}u;
    let thread = select(local, subgroup * width + place, can_shuffle);
#else
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#endif
#include "../../wgsl/grid.wgsl"
    let team = {{team_of_thread}};
    let member = {{member_of_thread}};
    {{body}}
}
