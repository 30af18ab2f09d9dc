description: Three dense layers on one vector, one kernel each.
inputs:
  x: [d]
  w1: {shape: [hidden, d], range: [-0.05, 0.05]}
  b1: [hidden]
  w2: {shape: [hidden, hidden], range: [-0.05, 0.05]}
  b2: [hidden]
  w3: {shape: [d, hidden], range: [-0.05, 0.05]}
  b3: [d]
sizes:
  small: {d: 256, hidden: 512}
  large: {d: 4096, hidden: 8192}
ops:
  - h1 = relu(matvec(w1, x) + b1)
  - h2 = sigmoid(matvec(w2, h1) + b2)
  - y = tanh(matvec(w3, h2) + b3)
