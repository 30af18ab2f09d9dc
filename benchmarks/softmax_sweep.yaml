description: Softmax on 256 MiB of f32, over row lengths that reach every schedule.
inputs:
  x: [67108864 // cols, cols]
sizes:
  cols: [8, 33, 128, 1000, 4097, 32768, 1000000]
ops:
  - softmax
