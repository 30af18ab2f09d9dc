#helper {{dim}}
#if several
// The bound changes no value. Without it, NVIDIA's compiler can mistake one dim for another.
fn {{dim}}() -> u32 {
#if may_be_zero
    return min(uniforms.{{dim}}, {{largest}}u);
#else
    return max(uniforms.{{dim}}, 1u);
#endif
}
#else
fn {{dim}}() -> u32 {
    return uniforms.{{dim}};
}
#endif
