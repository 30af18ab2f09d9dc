description: A sum over the first axis of 256 MiB of f32.
inputs:
  x: [67108864 // cols, cols]
sizes:
  cols: [4096, 4097]
ops:
  - sum: {axis: 0}
