// For the plans of kernels that include common/cache.mh.
#pragma once

#include "backends/metal/metal.h"
#include "ops/pages.h"

// The op's operands, of which the last three begin a paging_arguments, and then the rest of that.
static inline void metal_dispatch_paged_operands(dispatch *kernel, const problem *problem) {
    int first = problem->op->paging.first_operand;
    bool paged = is_paged(problem);
    for (int i = 0; i < first + PAGING_TABLE; i++)
        dispatch_tensor(kernel, problem, i);
    dispatch_tensor_as(kernel, "page_table", problem,
                       first + (paged ? PAGING_TABLE : PAGING_LENGTHS));
    dispatch_i32(kernel, has_lengths(problem) ? paging_axis(problem, PAGING_SEQUENCES) : 0);
    dispatch_i32(kernel, has_lengths(problem) ? problem->axes[1] : 0);
    dispatch_i32(kernel, paged ? paging_axis(problem, PAGING_PAGES) : 0);
    dispatch_i32(kernel, paged ? paging_axis(problem, PAGING_PAGE) : 0);
}
