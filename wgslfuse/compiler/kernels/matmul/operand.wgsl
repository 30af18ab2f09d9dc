// One step of operand {{name}}: for each depth, its {{line}}s in fours.
var<workgroup> {{name}}_tile: array<array<array<vec4f, {{pitch}}>, {{depth}}>, {{buffers}}>;

#if is_wide
#define item mat4x4f
#else
#define item vec4f
#endif
#for round in rounds
var<private> {{name}}_next{{round}}: {{item}};
#endfor

#if is_wide
fn {{name}}_load({{line}}_quad: u32, word: u32) -> mat4x4f {
#else
fn {{name}}_load({{line}}_quad: u32, k: u32) -> vec4f {
#endif
    {{load}}
}

fn {{name}}_fetch(step: u32) {
    {{fetch}}
}

fn {{name}}_stash(buffer: u32) {
    {{stash}}
}

fn {{name}}_read(buffer: u32, k: u32, quad: u32) -> vec4f {
#if is_wide
    // The depths of one word are stashed apart, so that neighbouring threads write to other banks.
    return {{name}}_tile[buffer][k % 4u * {{turns}}u + k / 4u][quad];
#else
    return {{name}}_tile[buffer][k][quad];
#endif
}
