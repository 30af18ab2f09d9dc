# Small cases of kinds that WebGPU and fusion code is prone to get wrong, each with its answer.
# `inputs` holds the data: a literal, {shape, fill}, or {shape, from}, which counts up. It may pin a `dtype`,
# and `set` some of a fill, as a list of [index, value].
# `expect` is the whole output, or one number that every element equals: roughly, unless `exact`.
# A case runs in both dtypes unless it names one. `unfused_in` names one for the unfused plan alone.
- {name: tanh_of_large, inputs: {x: [4, -10, 0]}, ops: [square, square, tanh], expect: [1, 1, 0]}
- {name: gelu_far_out, inputs: {x: [-14, 20]}, ops: [{gelu: {approximate: tanh}}], expect: [0, 20]}
- {name: pow_negative_base, inputs: {x: [-2, 0, 3]}, ops: [{pow: 3}], expect: [-8, 0, 27]}
- {name: helper_used_twice, inputs: {x: [-2]}, ops: [{pow: 2}, {pow: 3}], expect: [64]}
- {name: bound_beyond_f16, inputs: {x: [-1, 2]}, ops: [{clamp: {min: 0, max: 1.0e+9}}], expect: [0, 2]}
- {name: largest_f32_literal, inputs: {x: [-1, 2]}, ops: [{clamp: [0, 3.4028234663852886e+38]}], expect: [0, 2]}
- {name: odd_byte_count, inputs: {x: [1, 2, 3], k: [2]}, ops: [{mul: k}], expect: [2, 4, 6]}
- {name: where_broadcasts, inputs: {c: [1, 0, 1, 0, 1], a: [5], b: [7]}, ops: [{where: [a, b]}], expect: [5, 7, 5, 7, 5]}
- {name: wgsl_words_as_names, inputs: {storage: [1], type: [1], fn: [1], __x: [1]}, ops: [y = storage + type + fn + __x], expect: [4]}
- {name: wiring_one_way, inputs: {a: [5], b: [3]}, ops: [y = a - b], expect: [2]}
- {name: wiring_other_way, inputs: {a: [5], b: [3]}, ops: [y = b - a], expect: [-2]}
- {name: near_constants_1, dtype: f32, inputs: {x: [1000100]}, ops: [{minimum: 1000015}, {sub: 1000000}], expect: [15]}
- {name: near_constants_2, dtype: f32, inputs: {x: [1000100]}, ops: [{minimum: 1000025}, {sub: 1000000}], expect: [25]}
- name: more_inputs_than_bindings
  inputs: {a: [1], b: [1], c: [1], d: [1], e: [1], f: [1], g: [1], h: [1], i: [1], j: [1]}
  ops: [y = a + b + c + d + e + f + g + h + i + j]
  expect: [10]
- {name: squares_beyond_f16, inputs: {x: [[800, -800, 0, 0]]}, ops: [layer_norm], expect: [[1.41421, -1.41421, 0, 0]]}
- {name: eps_below_f16, inputs: {x: [[0, 0, 0, 0]]}, ops: [{layer_norm: {eps: 1.0e-12}}], expect: 0}
- name: variance_under_a_large_mean
  dtype: f32
  inputs: {x: [[10000, 10001, 10002, 10003]]}
  ops: [layer_norm]
  expect: [[-1.34164, -0.44721, 0.44721, 1.34164]]
- {name: masked_entries, inputs: {x: [[1, 5, 1], [1, 2, 3]], m: [[0, -.inf, 0], [-.inf, -.inf, -.inf]]}, ops: [{add: m}, softmax], expect: [[0.5, 0, 0.5], [0, 0, 0]]}
- {name: infinite_constant, inputs: {c: [1, 0], x: [2, 3]}, ops: ["y = where(c, x, -inf)", softmax], expect: [1, 0]}
- {name: lowest_floats, dtype: f32, inputs: {x: [-3.4028234663852886e+38, -3.4028234663852886e+38]}, ops: [softmax], expect: 0.5}
- {name: more_rows_than_workgroups, inputs: {x: {shape: [65537, 2], fill: 0}}, ops: [softmax], expect: 0.5}
- {name: rows_of_three, inputs: {x: {shape: [18, 3], fill: 1}}, ops: [{mean: {axis: -1}}], expect: 1}
- {name: any_subgroup_width, dtype: f32, inputs: {x: {shape: [1000], from: 1}}, ops: [sum], expect: 500500}
- {name: products_beyond_f16, inputs: {m: [[200, 200, -200, -200]], v: [200, 200, 200, 200]}, ops: [{matvec: v}], expect: [0]}
- {name: one_row_matmul, inputs: {a: {shape: [1, 256], fill: 1}, b: {shape: [256, 256], fill: 1}}, ops: [{matmul: b}], expect: 256}
- name: uneven_padding
  inputs: {x: {shape: [1, 1, 4, 4], from: 0}, w: {shape: [1, 1, 3, 3], fill: 1}}
  ops: [{conv2d: {weight: w, stride: 2, padding: [0, 0, 1, 1]}}]
  expect: [[[[45, 39], [66, 50]]]]
