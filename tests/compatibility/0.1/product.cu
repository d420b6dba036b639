// Only planned, from the lines in product.assay.
template <int K>
__global__ void product(long long m, bool adds, const void *a, const void *b, float *c) {}
