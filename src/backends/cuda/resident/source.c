// A chain's source: the headers that know nothing of a launch's defines, then a namespace for each
// kind of stage, then the kernel.
#include <inttypes.h>

#include "backends/cuda/resident/chain.h"

static void add_defines(const dispatch *launch, text *source) {
    for (const define *next = launch->defines; next < launch->defines + launch->define_count;
         next++)
        text_add(source, "#undef %s\n#define %s %s\n", next->name, next->name, next->value);
}

static void remove_defines(const dispatch *launch, text *source) {
    for (int i = 0; i < launch->define_count; i++)
        text_add(source, "#undef %s\n", launch->defines[i].name);
}

// Each part has its own copy of the headers that are not `common`.
static void include_part(stage_part part, const text *common, text *source) {
    text seen = {0};
    text_add(&seen, "%s", text_string(common));
    cuda_include(part.source, source, &seen);
    source->failed |= seen.failed;
    text_free(&seen);
    remove_defines(part.launch, source);
}

static void add_own_defines(const stage_plan *plan, text *source) {
    for (int i = 0; i < plan->define_count; i++)
        text_add(source, "#undef %s\n#define %s %" PRId64 "\n", plan->defines[i].name,
                 plan->defines[i].name, plan->defines[i].value);
}

static void add_kind(const stage_plan *plan, int number, const text *common, text *source) {
    text_add(source, "namespace kind_%d {\n", number);
    if (plan->helper.source) {
        text_add(source, "namespace helper {\n");
        add_defines(plan->helper.launch, source);
        if (plan->helper.takes_defines)
            add_own_defines(plan, source);
        include_part(plan->helper, common, source);
        text_add(source, "}\n");
    }
    add_defines(plan->main.launch, source);
    add_own_defines(plan, source);
    include_part(plan->main, common, source);
    for (int i = 0; i < plan->define_count; i++)
        text_add(source, "#undef %s\n", plan->defines[i].name);
    text_add(source, "}\n");
}

static uint64_t input_key_of(const resident_chain *self, int kind) {
    return self->stages[self->kinds[kind]].plan.input_key;
}

// The labels of all the kinds that have a key, and then X of the first of them.
static void add_input_cases(const resident_chain *self, text *source) {
    text_add(source, "#define INPUT_CASES(X)");
    for (int i = 0; i < self->kind_count; i++) {
        uint64_t key = input_key_of(self, i);
        int first = 0;
        while (input_key_of(self, first) != key)
            first++;
        if (key == 0 || first < i)
            continue;
        for (int j = i; j < self->kind_count; j++)
            if (input_key_of(self, j) == key)
                text_add(source, " case %d:", j);
        text_add(source, " X(%d)", i);
    }
    text_add(source, "\n");
}

void resident_assemble(const resident_chain *self, text *source) {
    text common = {0};
    add_defines(&self->launch, source);
    cuda_include("resident/stage.cuh", source, &common);
    cuda_include("matmul/weight_tile.cuh", source, &common);
    for (int i = 0; i < self->kind_count; i++)
        add_kind(&self->stages[self->kinds[i]].plan, i, &common, source);
    add_defines(&self->launch, source);
    text_add(source, "#define KINDS(X)");
    for (int i = 0; i < self->kind_count; i++)
        text_add(source, " X(%d)", i);
    text_add(source, "\n#define RUNNING_KINDS(X)");
    for (int i = 0; i < self->kind_count; i++)
        if (self->stages[self->kinds[i]].header.running_kind == i)
            text_add(source, " X(%d)", i);
    text_add(source, "\n");
    add_input_cases(self, source);
    cuda_include(self->launch.source, source, &common);
    source->failed |= common.failed;
    text_free(&common);
}
