@group(0) @binding({{slot}}) var<uniform> uniforms: Uniforms;

// Set at run time.
struct Uniforms {
    {{members}}
}
