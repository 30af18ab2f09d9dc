@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#include "../../../wgslfuse/compiler/wgsl/grid.wgsl"
    let row = group * {{threads}}u + thread;
    if (row >= {{rows}}) { return; }
    {{body}}
}
