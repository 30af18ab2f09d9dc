// One thread for each element of the result, and no workgroup memory.

const M = {{m}}u;
const K = {{k}}u;
const N = {{n}}u;

@group(0) @binding(0) var<storage, read> a: array<{{dtype}}>;
@group(0) @binding(1) var<storage, read> b: array<{{dtype}}>;
@group(0) @binding(2) var<storage, read_write> out: array<{{dtype}}>;

@compute @workgroup_size(8, 8)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let row = id.y;
    let col = id.x;
    if row >= M || col >= N {
        return;
    }
    var sum = 0.0;
    for (var i = 0u; i < K; i++) {
        sum += f32(a[row * K + i]) * f32(b[i * N + col]);
    }
    out[row * N + col] = {{dtype}}(sum);
}
