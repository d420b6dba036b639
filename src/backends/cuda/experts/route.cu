// A warp for each row, which writes its experts and their weights.
#include "experts/router.cuh"

KERNEL experts_route(ROUTER_PARAMETERS, int rows, int *chosen, float *weights) {
    start_next_kernel();
    wait_for_previous_kernel();
    const int row = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP, slot = threadIdx.x % WARP;
    if (row >= rows)
        return;
    const router_arguments arguments = ROUTER_ARGUMENTS;
    router routes(arguments, row);
    const int expert = routes.choose(used);
    const float weight = routes.weigh(expert, logits.row(0, row)[expert]);
    if (slot < used) {
        chosen[row * used + slot] = expert;
        weights[row * used + slot] = weight;
    }
}
