#helper {{dim}}
#if several
// The `max` changes no value. Without it, NVIDIA's compiler can mistake one dim for another.
fn {{dim}}() -> u32 {
    return max(uniforms.{{dim}}, 1u);
}
#else
fn {{dim}}() -> u32 {
    return uniforms.{{dim}};
}
#endif
