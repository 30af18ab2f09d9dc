description: A transposed copy of 256 MiB of f32, with and without whole words to a line.
inputs:
  x: [rows, 67108864 // rows]
sizes: {rows: [8192, 8191]}
ops:
  - transpose
