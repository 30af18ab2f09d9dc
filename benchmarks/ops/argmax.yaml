description: The best of each row.
inputs:
  x: [rows, cols]
sizes:
  rows: {rows: 32768, cols: 4096}
  vocab: {rows: 1056, cols: 128256}
ops:
  - argmax: -1
