description: Rotary position embedding, pairing neighbours as GPT-J does.
inputs:
  x: [seq, heads, d]
  cos: {shape: [seq, d // 2], range: [-1, 1]}
  sin: {shape: [seq, d // 2], range: [-1, 1]}
sizes:
  small: {seq: 128, heads: 8, d: 64}
  large: {seq: 16384, heads: 32, d: 128}
ops:
  - a = x[..., 0::2]
  - b = x[..., 1::2]
  - c = cos[:, None]
  - s = sin[:, None]
  - pairs = stack([a * c - b * s, b * c + a * s], axis=-1)
  - y = reshape(pairs, [seq, heads, d])
