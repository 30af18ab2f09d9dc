// {{summary}}.
@compute @workgroup_size({{threads}})
fn main(@builtin(workgroup_id) id: vec3u, @builtin(local_invocation_index) thread: u32) {
#include "../../wgsl/grid.wgsl"
    let team = thread / {{team}}u;
    let member = thread % {{team}}u;
    {{body}}
}
