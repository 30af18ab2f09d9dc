description: A decoder's step. Appends t tokens to its cache of `past`, and attends over all of them.
dims: {heads: 32, kv: 8, d: 128}
inputs:
  q: [heads, t, d]
  k: [kv, t, d]
  v: [kv, t, d]
state:
  keys: [kv, limit, d]
  values: [kv, limit, d]
dynamic: {t: [1, 64], past: [0, limit - 1]}
sizes:
  small: {t: 1, past: 100, limit: 256}
  large: {t: 1, past: 32000, limit: 32768}
ops:
  - keys[:, past:past + t] = k
  - values[:, past:past + t] = v
  - attention(q, keys[:, :past + t], values[:, :past + t], causal=true)
