"""The Python side of the harness: it calls users' functions and holds their tensors.

The checker and the timer are in C, and ask for each step: see src/harness/check/bridge.h. The
harness library carries a copy of this package, for a Python that has not installed Assay. So it
imports nothing from outside itself but NumPy, and PyTorch once a user's code has.
"""
