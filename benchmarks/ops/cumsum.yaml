description: A running sum along each row.
inputs:
  x: [rows, cols]
sizes:
  rows: {rows: 16384, cols: 4096}
  vocab: {rows: 528, cols: 128256}
ops:
  - cumsum: -1
