description: A dense layer on a few rows, where the time goes to reading the weight.
inputs:
  x: [rows, 4096]
  weight: [16384, 4096]
  bias: [16384]
sizes: {rows: [1, 4, 16]}
ops:
  - linear: [weight, bias]
