# With q zero, a row's answer is the mean of the values that it may see. hard_cases.yaml describes the format.
- name: scores_beyond_f16
  inputs: {q: {shape: [16, 64], fill: 128}, k: {shape: [16, 64], fill: 96, set: [[1, 128]]}, v: {shape: [16, 64], fill: 0, set: [[1, 1]]}}
  ops: [softmax(q @ transpose(k) * 0.125) @ v]
  unfused_in: f32
  expect: 1
- name: scores_closer_than_f16_can_tell
  inputs: {q: {shape: [16, 64], fill: 32}, k: {shape: [16, 64], fill: 16, set: [[[1, 0], 16.375]]}, v: {shape: [16, 64], fill: 0, set: [[1, 1]]}}
  ops: [softmax(q @ transpose(k) * 0.125) @ v]
  unfused_in: f32
  expect: 0.23005
- name: new_tokens_see_their_past
  inputs: {q: {shape: [1, 2, 1], fill: 0}, k: {shape: [1, 4, 1], fill: 1}, v: [[[2], [4], [6], [8]]]}
  ops: ["attention(q, k, v, causal=true)"]
  expect: [[[4], [5]]]
- name: causal_with_shared_key_heads
  inputs: {q: {shape: [4, 2, 1], fill: 0}, k: {shape: [2, 3, 1], fill: 1}, v: [[[3], [6], [9]], [[30], [60], [90]]]}
  ops: ["attention(q, k, v, causal=true)"]
  expect: [[[4.5], [6]], [[4.5], [6]], [[45], [60]], [[45], [60]]]
- name: a_wholly_masked_row
  inputs: {q: {shape: [1, 2, 1], fill: 0}, k: {shape: [1, 3, 1], fill: 1}, v: [[[2], [4], [9]]], m: [[1, 0, 1], [0, 0, 0]]}
  ops: ["attention(q, k, v, mask=m)"]
  expect: [[[5.5], [0]]]
- name: very_low_scores_are_not_a_mask
  inputs: {q: [[[-300]]], k: [[[250], [260]]], v: [[[5], [9]]]}
  ops: ["attention(q, k, v, scale=1)"]
  expect: [[[5]]]
- name: the_last_of_eighty_counts
  inputs:
    q: {shape: [1, 1, 80], fill: 0, set: [[[0, 0, 79], 1]]}
    k: {shape: [1, 2, 80], fill: 0, set: [[[0, 1, 79], 1.0986123]]}
    v: {shape: [1, 2, 80], fill: 0, set: [[[0, 1], 4]]}
  ops: ["attention(q, k, v, scale=1)"]
  expect: 3
- name: heads_of_six
  inputs: {q: {shape: [2, 1, 6], fill: 0}, k: {shape: [2, 1, 6], fill: 1}, v: {shape: [2, 1, 6], from: 1}}
  ops: ["attention(q, k, v)"]
  expect: [[[1, 2, 3, 4, 5, 6]], [[7, 8, 9, 10, 11, 12]]]
- name: each_sequence_has_its_length
  inputs:
    q: {shape: [2, 1, 1, 1], fill: 0}
    k: {shape: [2, 1, 3, 1], fill: 1}
    v: [[[[2], [4], [9]]], [[[2], [4], [9]]]]
    live: [[1, 0, 0], [1, 1, 1]]
  ops: ["attention(q, k, v, mask=live[:, None, None])"]
  expect: [[[[2]]], [[[5]]]]
