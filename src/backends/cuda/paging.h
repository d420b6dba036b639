// For the plans of kernels that include common/pages.cuh.
#pragma once

#include "backends/cuda/cuda.h"
#include "ops/pages.h"

// The op's operands, and then PAGING_PARAMETERS.
static inline void cuda_dispatch_paged_operands(dispatch *kernel, const problem *problem) {
    int first = problem->op->paging.first_operand;
    for (int i = 0; i < first; i++)
        dispatch_tensor(kernel, problem, i);
    if (!has_lengths(problem))
        return;
    bool paged = is_paged(problem);
    dispatch_tensor(kernel, problem, first + PAGING_LENGTHS);
    dispatch_tensor(kernel, problem, first + PAGING_ENDS);
    dispatch_tensor_as(kernel, "page_table", problem,
                       first + (paged ? PAGING_TABLE : PAGING_LENGTHS));
    dispatch_i32(kernel, paging_axis(problem, PAGING_SEQUENCES));
    dispatch_i32(kernel, problem->views[0].rank ? problem->views[0].shape[1] : problem->axes[1]);
    dispatch_i32(kernel, paged ? paging_axis(problem, PAGING_PAGES) : 0);
    dispatch_define(kernel, "PAGE", paged ? paging_axis(problem, PAGING_PAGE) : 0);
}

// Whether a kernel may read the op's i32 operands before the kernel ahead of it has ended.
static inline bool cuda_indices_are_settled(const problem *problem) {
    bool settled = true;
    FOR_EACH (i, problem->op->operands) {
        const view *next = &problem->views[i];
        settled &= !next->rank || next->type != ASSAY_I32 || next->settled;
    }
    return settled;
}
