description: BERT's first layer. Looks up each token's row, adds its position's, and normalises.
inputs:
  ids: {shape: [batch, t], dtype: i32, range: [0, vocab]}
  words: [vocab, d]
  places: [t, d]
  gain: [d]
  shift: [d]
sizes:
  small: {batch: 2, t: 64, vocab: 1000, d: 384}
  large: {batch: 128, t: 512, vocab: 250002, d: 1024}
ops:
  - layer_norm(words[ids] + places, gain, shift, eps=1e-12)
