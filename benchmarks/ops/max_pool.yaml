description: A 3 by 3 max pool, as in ResNet's stem, and with no stride.
inputs:
  x: [160, 64, 112, 112]
sizes: {stride: [2, 1]}
ops:
  - max_pool2d(x, 3, stride, padding=1)
