// The `max` changes no value. Without it, NVIDIA's compiler can take one dim for another in a product.
fn {{dim}}() -> u32 {
    return max(uniforms.{{dim}}, 1u);
}
