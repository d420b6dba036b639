"""The parts of compare_with_pytorch.py."""
