description: Rows of a table, at random ids.
inputs:
  ids: {shape: [65536], dtype: i32, range: [0, 250000]}
  table: [250000, 1024]
ops:
  - embedding: table
