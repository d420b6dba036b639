// Only planned.
//@ in        ids i32[6] index(3)
//@ in        bits u32[6]
//@ out       y q8_0[2, 32]
//@ params    u64(1), i32(-1)
//@ reference python reference.py:gather
//@ grid      compute_units
//@ block     32
__global__ void gather(const int *ids, const unsigned *bits, void *y, unsigned long long a, int b) {
}
