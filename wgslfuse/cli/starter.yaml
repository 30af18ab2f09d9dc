# A wgslfuse spec: some tensors, and a chain of ops to fuse. It is named after this file.
description: Scale, add a bias, then GELU.

# How tensors are stored. Arithmetic is f32 either way.
dtypes: [f32, f16]

# Each input's shape, in numbers and dims. Shapes broadcast as in NumPy.
inputs:
  x: [rows, cols]
  bias: [cols]
  # Test data is standard normal, unless a range makes it uniform.
  gain: {shape: [cols], range: [0.5, 2]}

# Kernels are built for each size, in each dtype.
sizes:
  small: {rows: 256, cols: 1024}
  large: {rows: 4096, cols: 4096}

# The running value starts as the first input, and each step replaces it.
# `wgslfuse ops` lists the ops.
ops:
  - mul: gain                  # An op and its other argument: mul(_, gain).
  - h = _ + bias               # An expression, where `_` is the running value.
  - gelu: {approximate: tanh}  # An op with a parameter.

# The last step's value is stored, as `out`. To store named values instead:
# outputs: [h]

# To set a dim at run time, up to its largest size, with no new build:
# dynamic: [rows]
