# Fused code must give what one op at a time gives. hard_cases.yaml describes the format.
- {name: guard_on_a_logarithm, dtype: f32, inputs: {x: [1, 0.5]}, ops: [log(1 - x + 1e-9)], expect: [-20.7233, -0.693147]}
- name: cross_entropy_at_one
  inputs: {x: [1, 1], t: [1, 0]}
  ops: [out = -(t * log(x + 1e-12) + (1 - t) * log(1 - x + 1e-12))]
  outputs: {out: f32}
  unfused_in: f32  # One op at a time in f16, as in PyTorch, 1e-12 is stored as 0.
  expect: [0, 27.631]
- name: two_sum
  dtype: f32
  inputs: {a: [1.0e+8], b: [3]}
  ops: [s = a + b, v = s - a, (a - (s - v)) + (b - v)]
  expect: [3]
  exact: true
- {name: rounding_by_a_large_sum, dtype: f32, inputs: {x: [1.25, 2.75]}, ops: [(x + 12582912) - 12582912], expect: [1, 3], exact: true}
- {name: factors_that_overflow_together, dtype: f32, inputs: {x: [1.0e-30, 0]}, ops: [x * 1e30 * 1e30], expect: [1.0e+30, 0]}
- {name: root_by_a_tensor_power, dtype: f32, inputs: {x: [169, 576, 625], p: [0.5]}, ops: [floor(x ** p)], expect: [13, 24, 25], exact: true}
- {name: small_whole_powers, dtype: f32, inputs: {x: [5, -11, 10, 3], p: [2, 2, 3, 1]}, ops: [x ** p], expect: [25, 121, 1000, 3], exact: true}
- {name: nan_replaced, inputs: {x: [.nan, 3]}, ops: ["where(x != x, 0, x)"], expect: [0, 3]}
- {name: nan_found, inputs: {x: [.nan, 3, .inf, -.inf]}, ops: [isnan(x) + 2 * isinf(x)], expect: [1, 0, 2, 2]}
- name: f32_data_stays_f32
  dtype: f16
  inputs: {x: {shape: [64, 64], fill: 26447, dtype: f32}, m: {shape: [64, 64], fill: 0.015625, dtype: f32}}
  ops: [out = x @ m @ m]
  outputs: {out: f32}
  expect: 26447
  exact: true
- name: a_pinned_temporary
  dtype: f16
  inputs: {x: {shape: [64, 32], fill: 100}}
  ops: [g = x @ transpose(x), out = g - max(g) / 2]
  temporaries: {g: f32}
  outputs: {out: f32}
  expect: 160000
- {name: guard_behind_a_view_and_a_negation, dtype: f32, inputs: {x: [[1, 0.5]]}, ops: [log(transpose(-(x - 1)) + 1e-9)], expect: [[-20.7233], [-0.693147]]}
- {name: guard_after_a_reduction, dtype: f32, inputs: {x: [0.5, 0.5]}, ops: [log(1 - sum(x) + 1e-9)], expect: -20.7233}
- name: guard_in_a_matmul_epilogue
  dtype: f32
  inputs: {x: {shape: [64, 64], fill: 0.125}}
  ops: [log(1 - x @ x + 1e-9)]
  expect: -20.7233
- {name: guard_on_a_param, dtype: f32, inputs: {x: [1]}, params: {p: 1}, ops: [x * log(1 - p + 1e-9)], expect: [-20.7233]}
- {name: rounding_inside_a_sum, dtype: f32, inputs: {x: {shape: [64], fill: 1.25}}, ops: [sum((x + 12582912) - 12582912)], expect: 64, exact: true}
- {name: rounding_before_a_comparison, dtype: f32, inputs: {x: [0.25, 0.75]}, ops: [x + 12582912 > 12582912], expect: [0, 1], exact: true}
- {name: equal_products_cancel, dtype: f32, inputs: {x: [0.1, 1.7, 3.3], y: [0.1, 1.7, 3.3]}, ops: [sqrt(x * x - y * y)], expect: 0, exact: true}
- {name: quotients_that_underflow_together, dtype: f32, inputs: {x: [1.0e+30]}, ops: [x / 1e25 / 1e25 * 1e20], expect: [1]}
- {name: roots_of_squares, dtype: f32, inputs: {x: {shape: [4000], from: 1}}, ops: [floor(sqrt(x * x)) - x], expect: 0, exact: true}
- {name: tensor_roots_of_squares, dtype: f32, inputs: {x: {shape: [4000], from: 1}, p: [0.5]}, ops: [(x * x) ** p - x], expect: 0, exact: true}
- name: whole_and_half_powers
  dtype: f32
  inputs: {x: [2, 2, -3, 4, 0.25, 10, 0, -1], p: [100, -20, 15, 1.5, -2.5, 10, 0, 101]}
  ops: [x ** p]
  expect: [1267650600228229401496703205376, 9.5367431640625e-07, -14348907, 8, 32, 1.0e+10, 1, -1]
  exact: true
- {name: power_by_a_param, dtype: f32, inputs: {x: [3, 7]}, params: {p: 5}, ops: [x ** p], expect: [243, 16807], exact: true}
- name: comparisons_with_nan
  inputs: {x: [.nan, 1, .nan], y: [1, .nan, .nan]}
  ops: [(x < y) + (x <= y) + (x > y) + (x >= y) + (x == y) + (x == x) * (y == y) + 2 * (x != y)]
  expect: 2
- {name: nan_found_after_other_steps, inputs: {x: [.nan, 3, .inf, -.inf]}, ops: [y = x * 2, z = y + 1, isnan(z) + 2 * isinf(z)], expect: [1, 0, 2, 2]}
- {name: nan_replaced_after_other_steps, inputs: {x: [.nan, 3]}, ops: [y = x * 2, "where(y != y, 0, y)"], expect: [0, 6]}
- {name: a_value_named_like_a_newer_op, inputs: {x: [1, 2]}, ops: [isnan = x * 3, x * 5, isnan, _ + 1], expect: [4, 7]}
- {name: maximum_of_a_masked_ragged_row, inputs: {x: [[-.inf, -.inf, -.inf], [-3, -.inf, -2]]}, ops: ["max(x, 1)"], expect: [-.inf, -2]}
- {name: maximum_of_a_long_masked_row, inputs: {x: {shape: [70001], fill: -.inf}}, ops: [max], expect: -.inf}
- name: constants_stay_f32
  dtype: f16
  inputs: {x: [0.0009765625]}
  ops: ["big = concat([reshape(100000, [1]), reshape(200000, [1])], 0)", out = big * x]
  outputs: {out: f32}
  expect: [97.65625, 195.3125]
  exact: true
- name: a_temporary_pinned_through_a_view
  dtype: f16
  inputs: {x: {shape: [64, 32], fill: 100}}
  ops: ["g = reshape(x @ transpose(x), [-1])", out = g - max(g) / 2]
  temporaries: {g: f32}
  outputs: {out: f32}
  expect: 160000
- name: activations_of_a_difference_that_cancels
  dtype: f32
  inputs: {x: [12582913, 12582911]}
  ops: [d = x - 12582912, "tanh(d) + sigmoid(d) + silu(d) + softplus(d) + mish(d) + gelu(d, approximate=tanh)"]
  expect: [5.243263, -0.910542]
- name: equal_products_of_f16_cancel
  dtype: f16
  inputs: {x: [0.1, 1.7, 3.3], y: [0.1, 1.7, 3.3]}
  ops: [sqrt(x * x - y * y)]
  expect: 0
  exact: true
- {name: softmax_of_a_long_row_at_the_lowest_float, dtype: f32, inputs: {x: {shape: [2, 20001], fill: -3.4028234663852886e+38}}, ops: [softmax(x) * 20001], expect: 1}
- {name: a_difference_is_not_multiplied_out, dtype: f32, inputs: {x: [12582913, 12582911], m: [12582912]}, ops: [(x - m) * 0.1 + (x - m) / 10 + (x - 12582912) * 0.3], expect: [0.5, -0.5]}
- name: gates_on_a_difference_that_cancels
  dtype: f32
  inputs: {x: [12582913, 12582911], m: [12582912]}
  ops: [d = x - m, hardswish(d) + hardsigmoid(d) + leaky_relu(d) + square(d)]
  expect: [3.333333, 0.99]
- {name: rounding_behind_a_halving, dtype: f32, inputs: {x: [2.5, 5.5]}, ops: [(x * 0.5 + 12582912) * 0.5 - 6291456], expect: [0.5, 1.5], exact: true}
