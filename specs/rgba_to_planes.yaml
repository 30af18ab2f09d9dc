description: RGBA bytes, as a canvas holds them, to the normalised planes that a vision model takes.
inputs:
  pixels: {shape: [n, h, w, 4], dtype: u8}
sizes:
  small: {n: 1, h: 224, w: 224}
  large: {n: 4, h: 2160, w: 3840}
ops:
  - rgb = pixels[..., :3] / 255
  - (rgb - tensor([0.485, 0.456, 0.406])) / tensor([0.229, 0.224, 0.225])
  - permute: [0, 3, 1, 2]
