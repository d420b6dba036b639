// A share of one row is a chain of sums, which takes 24 cycles for each 16 columns however idle the
// device is. So k is cut where w has too few rows to keep the warps busy. Many rows pay for that: a
// block with several shares needs twice the registers, and blocks that split k exchange their sums.
#include "backends/cuda/matmul/sum_order.h"

#include "formats/fragments.h"

// The most, up to `most`, that have at least so many columns each.
static int count_shares(int64_t k, int64_t columns, int most) {
    int shares = 1;
    while (shares < most && k >= 2 * shares * columns)
        shares *= 2;
    return shares;
}

sum_order sum_order_of(const problem *problem, const capabilities *device) {
    enum { SHORTEST = 4 * FRAGMENT_COLUMNS, LONG = 4096 };
    int64_t k = problem->axes[MATMUL_K];
    int64_t tiles = // for each multiprocessor
        ceil_div(problem->axes[MATMUL_N], (int64_t)FRAGMENT_ROWS * device->compute_units);
    int most = tiles <= 4 ? 2 : 1;
    if (tiles == 1)
        most = k > LONG ? 8 : 4;
    else if (tiles == 2 && k >= LONG)
        most = 4;
    if (!problem->views[MATMUL_W].packing)
        return (sum_order){count_shares(k, 2 * SHORTEST, most), 1};
    int shares = count_shares(k, SHORTEST, most);
    return shares == 1 ? (sum_order){1, 1} : (sum_order){2, shares / 2};
}
