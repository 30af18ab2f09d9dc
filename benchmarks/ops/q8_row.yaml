description: One token through an 8-bit layer.
inputs:
  x: [1, 4096]
  weight: {shape: [28672, 4096], dtype: q8}
ops:
  - linear: weight
