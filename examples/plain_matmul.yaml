description: A plain hand-written matmul against the generated one.
inputs:
  a: [m, k]
  b: [k, n]
sizes:
  small: {m: 128, k: 128, n: 128}
  large: {m: 2048, k: 2048, n: 2048}
ops:
  - matmul: b
shaders:
  plain:
    file: plain_matmul.wgsl
    bindings: [a, b, out]
    workgroup_size: [8, 8]
    threads: [n, m]
