description: Llama's MLP, over any number of tokens.
inputs:
  x: [tokens, d]
  gate: {shape: [hidden, d], range: [-0.03, 0.03]}
  up: {shape: [hidden, d], range: [-0.03, 0.03]}
  down: {shape: [d, hidden], range: [-0.03, 0.03]}
dynamic: [tokens]
sizes:
  small: {tokens: 24, d: 128, hidden: 352}
  large: {tokens: 2048, d: 2048, hidden: 5632}
ops:
  - h = silu(linear(x, gate)) * linear(x, up)
  - y = linear(h, down)
