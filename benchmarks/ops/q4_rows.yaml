description: One 4-bit layer, from decoding to a whole prompt.
inputs:
  x: [rows, depth]
  weight: {shape: [out, depth], dtype: q4}
sizes:
  one: {rows: 1, out: 28672, depth: 4096}
  eight: {rows: 8, out: 28672, depth: 4096}
  prompt: {rows: 512, out: 8192, depth: 2048}
ops:
  - linear: weight
