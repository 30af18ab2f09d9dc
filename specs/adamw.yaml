description: One AdamW update, with its schedule set at run time.
inputs:
  p: [n]
  g: [n]
  m: [n]
  v: {shape: [n], range: [0.01, 1]}
params: {lr: 1e-3, beta1: 0.9, beta2: 0.999, eps: 1e-8, weight_decay: 0.01, step: 10}
sizes:
  small: {n: 262144}
  large: {n: 33554432}
ops:
  - m1 = beta1 * m + (1 - beta1) * g
  - v1 = beta2 * v + (1 - beta2) * square(g)
  - m_hat = m1 / (1 - beta1 ** step)
  - v_hat = v1 / (1 - beta2 ** step)
  - p1 = p * (1 - lr * weight_decay) - lr * m_hat / (sqrt(v_hat) + eps)
outputs: [p1, m1, v1]
