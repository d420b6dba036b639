# A problem in GPU MODE's format.
description: The mean of each row of a matrix, into the vector that comes with it.
lang: py
files:
  - {name: submission.py, source: "@SUBMISSION@"}
  - {name: reference.py, source: reference.py}
tests:
  - {rows: 3, columns: 1001, seed: 1}
  - {rows: 16, columns: 64, seed: 2}
benchmarks:
  - {rows: 256, columns: 1024, seed: 3}
