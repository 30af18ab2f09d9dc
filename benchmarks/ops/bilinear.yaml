description: Doubles images.
inputs:
  x: [32, 64, 128, 128]
ops:
  - interpolate(x, scale_factor=2, mode=bilinear)
