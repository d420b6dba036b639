// c = a × b for few rows and a long k, in two launches: each split of k writes its own sums to
// scratch, and a second kernel adds them up, always in the same order.
//
//@ case      m=2 n=1024 k=4096
//@ case      m=3 n=33 k=127
//@ tune      SPLITS=32,16,64
//@ in        a f32[m, k]
//@ in        b f32[k, n]
//@ out       c f32[m, n]
//@ scratch   parts f32[SPLITS, m, n]
//@ options   -DSPLITS={{ SPLITS }}
//@ reference matmul w=b.T
//
//@ entry     multiply
//@ args      a, b, parts, i32(m), i32(n), i32(k)
//@ grid      ceil_div(n, 64), m, SPLITS
//@ block     64
//
//@ entry     add_up
//@ args      parts, c, i32(m * n)
//@ grid      ceil_div(m * n, 256)
//@ block     256

__global__ void multiply(const float *a, const float *b, float *parts, int m, int n, int k) {
    int column = blockIdx.x * blockDim.x + threadIdx.x, row = blockIdx.y, split = blockIdx.z;
    if (column >= n)
        return;
    float sum = 0;
    for (int i = split; i < k; i += SPLITS)
        sum += a[row * k + i] * b[i * n + column];
    parts[(split * m + row) * n + column] = sum;
}

__global__ void add_up(const float *parts, float *c, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count)
        return;
    float sum = 0;
    for (int split = 0; split < SPLITS; split++)
        sum += parts[split * count + i];
    c[i] = sum;
}
