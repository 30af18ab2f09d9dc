description: A linear layer with 4-bit weights, in blocks of 32 that share a scale.
inputs:
  x: [rows, depth]
  weight: {shape: [out, depth], dtype: q4}
sizes:
  small: {rows: 1, depth: 256, out: 512}
  large: {rows: 1, depth: 4096, out: 28672}
ops:
  - linear: weight
