description: Rotary position embedding, pairing each head's halves as Llama does.
inputs:
  x: [seq, heads, d]
  cos: {shape: [seq, d // 2], range: [-1, 1]}
  sin: {shape: [seq, d // 2], range: [-1, 1]}
sizes:
  small: {seq: 128, heads: 8, d: 64}
  large: {seq: 16384, heads: 32, d: 128}
ops:
  - a = x[..., :d // 2]
  - b = x[..., d // 2:]
  - c = cos[:, None]
  - s = sin[:, None]
  - y = concat([a * c - b * s, b * c + a * s], axis=-1)
