description: Attention for one decoded token, with grouped heads, over a cache that grows.
inputs:
  q: [kv_heads * group, d]
  k: [seq, kv_heads, d]
  v: [seq, kv_heads, d]
dynamic: [seq]
sizes:
  small: {seq: 300, kv_heads: 2, group: 4, d: 64}
  large: {seq: 32768, kv_heads: 8, group: 4, d: 128}
ops:
  - queries = reshape(q, [kv_heads, group, d])
  - scores = queries @ permute(k, [1, 2, 0]) / sqrt(d)
  - heads = softmax(scores) @ permute(v, [1, 0, 2])
  - y = reshape(heads, [kv_heads * group, d])
