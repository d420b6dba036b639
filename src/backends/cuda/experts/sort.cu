// One block gives each route a place, and lists the tiles: see sorted.cuh.
//
// Which of an expert's places a route gets is left to chance, since that changes no bit. An
// expert's rows are cut into tiles of equal size. The largest come first, so that blocks which take
// them in turn get about the same work.
#include "experts/sorted.cuh"

constexpr int MOST_EXPERTS = 1024, AT_ONCE = 4;
static_assert(THREADS == MOST_EXPERTS);

// Calls visit(route, expert) for this thread's routes, with several loads in flight.
template <class visitor>
void for_own_routes(const int *chosen, int routes, visitor visit) {
    for (int first = threadIdx.x; first < routes; first += AT_ONCE * THREADS) {
        int experts[AT_ONCE];
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            experts[i] = first + i * THREADS < routes ? chosen[first + i * THREADS] : -1;
        UNROLL
        for (int i = 0; i < AT_ONCE; i++)
            if (experts[i] >= 0)
                visit(first + i * THREADS, experts[i]);
    }
}

KERNEL experts_sort(const int *chosen, int routes, int experts, int most_rows, int *places,
                    tile_list *list) {
    __shared__ int counts[MOST_EXPERTS]; // and then each expert's next free place
    __shared__ int4 shapes[MOST_EXPERTS];
    const int own = threadIdx.x;
    counts[own] = 0;
    start_next_kernel();
    wait_for_previous_kernel();
    __syncthreads();
    for_own_routes(chosen, routes, [&](int, int expert) { atomicAdd(&counts[expert], 1); });
    __syncthreads();

    const int count = counts[own];
    const int height = ceil_div(ceil_div(count, max(ceil_div(count, most_rows), 1)), 16) * 16;
    const int tiles = ceil_div(count, max(height, 1)), rank = height * MOST_EXPERTS - own;
    shapes[own] = {rank, tiles, ceil_div(count, 8) * 8};
    __syncthreads();
    if (own < experts) {
        int first_tile = 0, first = 0, all_tiles = 0;
#pragma unroll 8
        for (int other = 0; other < experts; other++) {
            const int4 shape = shapes[other];
            first_tile += shape.x > rank ? shape.y : 0;
            first += shape.x > rank ? shape.z : 0;
            all_tiles += shape.y;
        }
        counts[own] = first;
        for (int i = 0; i < tiles; i++)
            list->tiles[first_tile + i] = {own, first + i * height,
                                           min(count - i * height, height)};
        if (own == 0)
            list->count = all_tiles;
    }
    __syncthreads();
    for_own_routes(chosen, routes,
                   [&](int route, int expert) { places[route] = atomicAdd(&counts[expert], 1); });
}
