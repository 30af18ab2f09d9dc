description: A prompt attends to itself, with each key head shared by several query heads.
inputs:
  q: [heads, seq, d]
  k: [kv_heads, seq, d]
  v: [kv_heads, seq, d]
sizes:
  small: {heads: 4, kv_heads: 2, seq: 37, d: 16}
  large: {heads: 32, kv_heads: 8, seq: 2048, d: 128}
ops:
  - y = attention(q, k, v, causal=true)
