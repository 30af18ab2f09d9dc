description: Draws each row's next token from its 50 likeliest, given a uniform random number.
inputs:
  logits: [batch, vocab]
  uniform: {shape: [batch, 1], dtype: f32, range: [0, 1]}
params: {temperature: 0.8}
sizes:
  small: {batch: 2, vocab: 8000}
  large: {batch: 256, vocab: 128256}
ops:
  - best, tokens = topk(logits, 50)
  - passed = cumsum(softmax(best / temperature), -1) < uniform
  - rank = minimum(sum(cast(passed, i32), -1, keepdims=true), 49)
  - next = gather(tokens, -1, rank)
