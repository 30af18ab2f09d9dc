// What memory-bound kernels are measured against: a copy, 16 bytes per thread.
@group(0) @binding(0) var<storage, read> source: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> destination: array<vec4f>;

@compute @workgroup_size({{threads}})
fn main(@builtin(global_invocation_id) id: vec3u) {
    let word = id.y * {{threads_across}}u + id.x;
    destination[word] = source[word];
}
