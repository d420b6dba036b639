// The parts of the table that are not rows: a layer's totals, cliffs, and what --verbose adds.
#include <inttypes.h>

#include "harness/bench/cliffs.h"
#include "table.h"

static void print_total(FILE *file, const result *total, int ops, const result *sum) {
    double time_us = total->timing->time_us.median;
    fprintf(file, "    %2d %-18s %10.2f µs %4.0f%% of the sum %4.0f%% of limit\n", ops,
            total->subject.variant->summary, time_us, 100 * time_us / sum->timing->time_us.median,
            100 * result_of_limit(total));
}

void table_add_totals(const table *self, const result totals[TOTAL_COUNT]) {
    const result *sum = &totals[TOTAL_SUM_OF_PARTS], *whole = &totals[TOTAL_ONE_BATCH];
    fprintf(self->file, "\n");
    table_add(self, whole);
    if (!sum->timing)
        return;
    for (const result *next = totals; next <= sum; next++)
        print_total(self->file, next, next->summed, sum);
    if (whole->timing)
        print_total(self->file, whole, sum->summed, sum);
    fflush(self->file);
}

void table_add_dispatches(const table *self, const timing *timing) {
    for (int i = 0; i < timing->dispatch_count; i++) {
        const assay_dispatch_info *next = &timing->dispatches[i];
        fprintf(self->file,
                "\n    %s %s: groups %" PRId64 ", threads %d of %d, subgroup %d, shared memory %s "
                "static and %s dynamic",
                next->op, next->kernel, next->groups, next->threads, next->max_threads,
                next->subgroup_width, bytes_in_words(next->static_shared_bytes).string,
                bytes_in_words(next->dynamic_shared_bytes).string);
        if (next->registers > 0)
            fprintf(self->file, ", registers %d", next->registers);
    }
}

void table_add_cliffs(const table *self) {
    const result *results = self->session->results;
    int count = self->session->result_count, found = 0;
    fprintf(self->file, "\nCases that take over %g times as long as a neighbour, for their work:\n",
            CLIFF_RATIO);
    for (const result *next = results; next < results + count; next++) {
        cliff cliff = cliff_find(next, results, count);
        if (!cliff.neighbour)
            continue;
        text settings = {0};
        case_describe(&next->test_case, &settings);
        fprintf(self->file, "  %4.1f times  %s %s: %.2f µs, but %.2f with %s=%s\n", cliff.ratio,
                next->test_case.op->name, text_string(&settings), next->timing->time_us.median,
                cliff.neighbour->timing->time_us.median, cliff.difference.name,
                cliff.difference.value);
        text_free(&settings);
        found++;
    }
    if (!found)
        fprintf(self->file, "  none\n");
}

void table_add_startup(const table *self) {
    assay_device_profile spent = session_startup(self->session);
    fprintf(self->file, "Start-up: opening %.1f ms", spent.open_us * 1e-3);
    if (spent.kernels == 0)
        fprintf(self->file, "; no kernel had to be compiled.\n");
    else
        fprintf(self->file,
                ", assembling %s of source %.1f ms, compiling %.1f ms, pipelines %.1f ms; %d of %d "
                "kernels were in the cache.\n",
                bytes_in_words((double)spent.source_bytes).string, spent.assemble_us * 1e-3,
                spent.compile_us * 1e-3, spent.pipeline_us * 1e-3, spent.cache_hits, spent.kernels);
}
