description: The 50 likeliest tokens of one vocabulary.
inputs:
  logits: [128256]
ops:
  - values, indices = topk(logits, 50)
outputs: [values, indices]
