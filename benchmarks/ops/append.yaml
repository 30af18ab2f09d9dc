description: Appends one token to a cache.
inputs:
  k: [8, t, 128]
state:
  keys: [8, limit, 128]
dynamic: {t: [1, 64], past: [0, limit - 1]}
sizes:
  short: {t: 1, past: 300, limit: 512}
  long: {t: 1, past: 300, limit: 32768}
ops:
  - keys[:, past:past + t] = k
