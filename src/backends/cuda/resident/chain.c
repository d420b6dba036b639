// Following the data through a run of steps.
//
// Blocks pass through the stages at their own pace, so no memory may be both written and read
// within a chain. A result that a later stage reads goes by mail. It goes to its own tensor only
// where no later stage replaces it, and if a stage has read what was there, only once all blocks
// are done. A step that does not fit these rules ends the chain.
#include "backends/cuda/resident/chain.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/sizes.h"

enum { MOST_STAGES = 1024, THREADS = 12 * WARP };
enum { LINE_VALUES = 32 };
enum { FEWEST_CHUNKS = 3 }; // in the ring

// About two layers. Starting and ending cost what several hand-overs save, and each new shape of
// chain takes seconds to compile.
enum { FEWEST_FED_PRODUCTS = 8 };

typedef struct byte_range {
    uint64_t begin, end;
} byte_range;

// An output of a stage.
typedef struct result {
    const view *tensor; // NULL if it has none there
    byte_range live;    // what no later stage has replaced
    bool is_mailed;
} result;

typedef struct shared_needs {
    int64_t stage_bytes, row_values, result_bytes, work_bytes, chunk_bytes;
    bool needs_l1;
} shared_needs;

typedef struct builder {
    const capabilities *device;
    int count, step_count, fed_products;
    chain_stage stages[MOST_STAGES];
    result results[MOST_STAGES * STAGE_OUTLETS];
    const result *sources[MOST_STAGES][STAGE_INLETS]; // of inlets by mail
    const result *in_row;                             // of the latest replicated stage
    byte_range reads[MOST_STAGES * 2 * OP_MAX_OPERANDS], writes[MOST_STAGES * OP_MAX_OPERANDS];
    int read_count, write_count; // of memory, but for results
    uint64_t kind_keys[CHAIN_KINDS];
    int kinds[CHAIN_KINDS], kind_count;
    shared_needs shared;
} builder;

static byte_range range_of(const view *tensor) {
    return (byte_range){tensor->address, tensor->address + (uint64_t)tensor->bytes};
}

static bool meet(byte_range a, byte_range b) {
    return a.begin < b.end && b.begin < a.end && a.begin < a.end && b.begin < b.end;
}

static bool meets_any(byte_range range, const byte_range *others, int count) {
    for (int i = 0; i < count; i++)
        if (meet(range, others[i]))
            return true;
    return false;
}

static result *find_result(builder *self, byte_range range) {
    for (int i = self->count * STAGE_OUTLETS - 1; i >= 0; i--)
        if (meet(range, self->results[i].live))
            return &self->results[i];
    return NULL;
}

static uint64_t value_bytes(const view *tensor) {
    return (uint64_t)format_bytes(tensor->type, 1);
}

// Of the value at `address`.
static uint32_t index_in(const view *tensor, uint64_t address) {
    return (uint32_t)((address - tensor->address) / value_bytes(tensor));
}

// Whether its values are floats that lie in order, with no gaps.
static bool is_dense(const view *tensor) {
    int64_t stride = 1;
    for (int axis = tensor->rank - 1; axis >= 0; stride *= tensor->shape[axis--])
        if (tensor->shape[axis] > 1 && tensor->strides[axis] != stride)
            return false;
    return tensor->type == ASSAY_F32 || tensor->type == ASSAY_F16 || tensor->type == ASSAY_BF16;
}

// ---- Adding a stage. One that fails leaves the builder unusable. ----

static bool read_memory(builder *self, byte_range range) {
    self->reads[self->read_count++] = range;
    return !find_result(self, range) && !meets_any(range, self->writes, self->write_count);
}

static bool connect_input(builder *self, int index) {
    chain_stage *stage = &self->stages[self->count];
    const view *input = stage->plan.inputs[index];
    self->sources[self->count][index] = NULL;
    if (!input || !input->rank)
        return true;
    byte_range range = range_of(input);
    result *source = find_result(self, range);
    if (!source)
        return read_memory(self, range);
    if (!is_dense(input) || input->type != source->tensor->type ||
        range.begin < source->live.begin || range.end > source->live.end ||
        (range.begin - source->tensor->address) % (4 * value_bytes(input)))
        return false;
    bool is_in_row = source == self->in_row && !stage->plan.needs_mail[index];
    stage->header.inlets[index] =
        (inlet){is_in_row ? FROM_ROW : FROM_MAIL, index_in(source->tensor, range.begin)};
    source->is_mailed |= !is_in_row;
    self->sources[self->count][index] = is_in_row ? NULL : source;
    self->fed_products += index == 0 && stage->plan.streams_weights;
    return true;
}

static bool is_activation(const stage_plan *plan, const view *operand) {
    for (int i = 0; i < STAGE_INLETS; i++)
        if (operand == plan->inputs[i] || (i < STAGE_OUTLETS && operand == plan->outputs[i]))
            return true;
    return operand == plan->inner;
}

// A stage may read the very tensor that it writes, which is how attention sees its cache.
static bool is_own_write(const stage_plan *plan, const view *operand) {
    const problem *first = &plan->steps->problem;
    FOR_EACH (i, first->op->operands)
        if (operand_is(first->op, i, OPERAND_OUTPUT) && !is_activation(plan, &first->views[i]) &&
            views_coincide(operand, &first->views[i]))
            return true;
    return false;
}

static bool add_other_operands(builder *self, const stage_plan *plan, const problem *problem) {
    FOR_EACH (i, problem->op->operands) {
        const view *operand = &problem->views[i];
        if (!operand->rank || is_activation(plan, operand))
            continue;
        byte_range range = range_of(operand);
        if (operand_is(problem->op, i, OPERAND_OUTPUT)) {
            if (find_result(self, range) || meets_any(range, self->reads, self->read_count) ||
                meets_any(range, self->writes, self->write_count))
                return false;
            self->writes[self->write_count++] = range;
        } else if (!is_own_write(plan, operand) && !read_memory(self, range)) {
            return false;
        }
    }
    return true;
}

// What is left of an earlier result must be one run of whole values.
static bool replace(result *earlier, byte_range range) {
    byte_range *live = &earlier->live;
    if (!meet(range, *live))
        return true;
    if (range.begin > live->begin && range.end < live->end)
        return false;
    if (range.begin > live->begin)
        live->end = range.begin;
    else
        live->begin = range.end < live->end ? range.end : live->end;
    return (live->end - live->begin) % value_bytes(earlier->tensor) == 0;
}

static bool add_output(builder *self, int index) {
    const view *output = self->stages[self->count].plan.outputs[index];
    result *own = &self->results[self->count * STAGE_OUTLETS + index];
    *own = (result){output};
    if (!output)
        return true;
    own->live = range_of(output);
    for (result *earlier = self->results; earlier < own; earlier++)
        if (!replace(earlier, own->live))
            return false;
    return is_dense(output) && !meets_any(own->live, self->writes, self->write_count);
}

// An op that reads what its stage's first has written would need it in memory.
static bool reads_own_result(const stage_plan *plan) {
    const problem *last = &plan->steps[plan->step_count - 1].problem;
    FOR_EACH (i, last->op->operands)
        if (plan->step_count > 1 && last->views[i].rank && !is_activation(plan, &last->views[i]) &&
            meet(range_of(&last->views[i]), range_of(plan->outputs[0])))
            return true;
    return false;
}

static bool find_kind(builder *self) {
    chain_stage *stage = &self->stages[self->count];
    uint64_t key = stage_kind_key(&stage->plan);
    int kind = 0;
    while (kind < self->kind_count && self->kind_keys[kind] != key)
        kind++;
    if (kind == CHAIN_KINDS)
        return false;
    if (kind == self->kind_count) {
        self->kind_keys[kind] = key;
        self->kinds[self->kind_count++] = self->count;
    }
    stage->header.kind = stage->header.running_kind = (uint8_t)kind;
    for (int i = kind - 1; i >= 0 && stage->plan.running_key; i--)
        if (self->stages[self->kinds[i]].plan.running_key == stage->plan.running_key)
            stage->header.running_kind = (uint8_t)i;
    return true;
}

// As ring.cuh lays them out.
static int64_t bytes_before_ring(const shared_needs *needs) {
    enum { BARRIER_BYTES = 768, STAGE_SLOTS = 8 };
    return BARRIER_BYTES + STAGE_SLOTS * needs->stage_bytes +
           needs->row_values * (int64_t)sizeof(float) + 2 * needs->result_bytes + needs->work_bytes;
}

// L1 has what shared memory leaves, in steps of 32 KiB.
static int64_t ring_bytes(const builder *self) {
    enum { L1_STEP_BYTES = 32 * KIB };
    const shared_needs *needs = &self->shared;
    int64_t most = (self->device->shared_bytes - bytes_before_ring(needs)) / 128 * 128;
    bool yields = needs->needs_l1 && most - L1_STEP_BYTES >= FEWEST_CHUNKS * needs->chunk_bytes;
    return yields ? most - L1_STEP_BYTES : most;
}

static bool make_room(builder *self, const stage_plan *plan) {
    shared_needs *needs = &self->shared;
    size_t stage_bytes = sizeof(stage_header);
    const stage_part parts[] = {plan->main, plan->helper};
    for (int i = 0; i < COUNT_OF(parts); i++)
        for (int j = 0; parts[i].source && j < parts[i].launch->argument_count; j++)
            stage_bytes += argument_bytes(&parts[i].step->problem, parts[i].launch->arguments[j]);
    needs->stage_bytes = max_i64(needs->stage_bytes, round_up((int64_t)stage_bytes, 16));
    needs->row_values = max_i64(needs->row_values, round_up(plan->row_values, LINE_VALUES));
    needs->result_bytes = max_i64(needs->result_bytes, round_up(plan->result_bytes, 128));
    needs->work_bytes = max_i64(needs->work_bytes, round_up(plan->work_bytes, 128));
    needs->chunk_bytes = max_i64(needs->chunk_bytes, round_up(plan->chunk_bytes, 128));
    needs->needs_l1 |= plan->needs_l1;
    return ring_bytes(self) >= FEWEST_CHUNKS * needs->chunk_bytes;
}

static bool add_stage(builder *self, const stage_plan *plan) {
    self->stages[self->count] = (chain_stage){*plan, {.number = plan->number}};
    bool fits = !reads_own_result(plan) && find_kind(self) && make_room(self, plan);
    for (int i = 0; i < STAGE_INLETS; i++)
        fits = fits && connect_input(self, i);
    for (int i = 0; i < plan->step_count; i++)
        fits = fits && add_other_operands(self, plan, &plan->steps[i].problem);
    for (int i = 0; i < STAGE_OUTLETS; i++)
        fits = fits && add_output(self, i);
    if (!fits)
        return false;
    if (plan->row_values)
        self->in_row = plan->is_replicated ? &self->results[self->count * STAGE_OUTLETS] : NULL;
    self->count++;
    self->step_count += plan->step_count;
    return true;
}

// Takes as many of the steps as it can.
static void build(builder *self, const step *steps, int count) {
    self->count = self->step_count = self->fed_products = 0;
    self->read_count = self->write_count = self->kind_count = 0;
    self->in_row = NULL;
    self->shared =
        (shared_needs){.row_values = LINE_VALUES, .result_bytes = 128, .work_bytes = 128};
    stage_plan plan;
    while (
        self->step_count < count && self->count < MOST_STAGES &&
        stage_plan_for(steps + self->step_count, count - self->step_count, self->device, &plan)) {
        if (!add_stage(self, &plan)) {
            build(self, steps, self->step_count);
            return;
        }
    }
}

// ---- Finishing ----

static assay_status defer(resident_chain *self, const view *tensor, outlet *to,
                          assay_error *error) {
    deferred_copy *copies = array_grow(self->copies, self->copy_count, sizeof *copies);
    if (!copies)
        return FAIL_NO_MEMORY(error);
    self->copies = copies;
    copies[self->copy_count++] = (deferred_copy){
        .target = tensor->address + to->kept_begin * value_bytes(tensor),
        .mail = to->mail + to->kept_begin,
        .count = to->kept_end - to->kept_begin,
        .type = tensor->type == ASSAY_F32   ? COPY_F32
                : tensor->type == ASSAY_F16 ? COPY_F16
                                            : COPY_BF16,
    };
    to->kept_begin = to->kept_end = 0;
    return ASSAY_OK;
}

static outlet *outlet_of(const builder *from, const resident_chain *self, const result *own) {
    ptrdiff_t index = own - from->results;
    return &self->stages[index / STAGE_OUTLETS].header.outlets[index % STAGE_OUTLETS];
}

static assay_status place_result(const builder *from, resident_chain *self, const result *own,
                                 assay_error *error) {
    outlet *to = outlet_of(from, self, own);
    *to = (outlet){NO_MAIL};
    bool must_wait = meets_any(own->live, from->reads, from->read_count);
    if (own->is_mailed || must_wait) {
        to->mail = (uint32_t)self->mail_values;
        self->mail_values += round_up(view_count(own->tensor), LINE_VALUES);
    }
    if (own->live.begin < own->live.end) {
        to->kept_begin = index_in(own->tensor, own->live.begin);
        to->kept_end = index_in(own->tensor, own->live.end);
    }
    return must_wait ? defer(self, own->tensor, to, error) : ASSAY_OK;
}

static void plan_launch(const builder *from, dispatch *launch) {
    const shared_needs *needs = &from->shared;
    int64_t ring = ring_bytes(from);
    *launch = (dispatch){.source = "resident/resident.cu",
                         .entry = "resident",
                         .groups = from->device->compute_units,
                         .threads = THREADS,
                         .shared_bytes = (int)(bytes_before_ring(needs) + ring)};
    dispatch_define(launch, "THREADS", launch->threads);
    dispatch_define(launch, "STAGE_BYTES", needs->stage_bytes);
    dispatch_define(launch, "ROW_VALUES", needs->row_values);
    dispatch_define(launch, "RESULT_BYTES", needs->result_bytes);
    dispatch_define(launch, "WORK_BYTES", needs->work_bytes);
    dispatch_define(launch, "RING_BYTES", ring);
    // This one only tells the kernels of two chains apart.
    uint64_t kinds =
        hash_bytes(HASH_START, from->kind_keys, (size_t)from->kind_count * sizeof(uint64_t));
    dispatch_define(launch, "KINDS_KEY", (int64_t)(kinds >> 1));
}

static assay_status finish(const builder *from, const step *steps, resident_chain *self,
                           assay_error *error) {
    *self = (resident_chain){.steps = steps,
                             .step_count = from->step_count,
                             .stages = malloc((size_t)from->count * sizeof *self->stages),
                             .stage_count = from->count,
                             .kind_count = from->kind_count,
                             .stage_bytes = from->shared.stage_bytes};
    if (!self->stages)
        return FAIL_NO_MEMORY(error);
    memcpy(self->stages, from->stages, (size_t)from->count * sizeof *self->stages);
    memcpy(self->kinds, from->kinds, sizeof self->kinds);
    plan_launch(from, &self->launch);
    for (int i = 0; i < from->count * STAGE_OUTLETS; i++)
        TRY(place_result(from, self, &from->results[i], error));
    int64_t items = 0;
    for (int i = 0; i < from->count; i++) {
        chain_stage *stage = &self->stages[i];
        for (int j = 0; j < STAGE_INLETS; j++)
            if (from->sources[i][j])
                stage->header.inlets[j].offset += outlet_of(from, self, from->sources[i][j])->mail;
        stage->header.first_block = (uint16_t)(items % self->launch.groups);
        items += stage->plan.items;
        stage->header.scratch = (uint32_t)self->scratch_values;
        self->scratch_values += stage->plan.scratch_values;
        stage->header.passed = (uint32_t)self->mail_values;
        self->mail_values += round_up(stage->plan.passed_values, LINE_VALUES);
    }
    return ASSAY_OK;
}

static assay_status find_with(builder *builder, const step *steps, int count, chain_list *result,
                              assay_error *error) {
    for (int first = 0, end = 0; first < count; first += (int)max_i64(builder->step_count, 1)) {
        while (end <= first || (end < count && !steps[end].begins_stage)) // a mark is timed
            end++;
        build(builder, steps + first, end - first);
        if (builder->fed_products < FEWEST_FED_PRODUCTS)
            continue;
        resident_chain *chains = array_grow(result->chains, result->count, sizeof *chains);
        if (!chains)
            return FAIL_NO_MEMORY(error);
        result->chains = chains;
        TRY(finish(builder, steps + first, &chains[result->count++], error));
    }
    return ASSAY_OK;
}

assay_status resident_find_chains(const step *steps, int count, const capabilities *device,
                                  chain_list *result, assay_error *error) {
    *result = (chain_list){0};
    if (device->architecture != 90 || !device->dependent_launch || count <= FEWEST_FED_PRODUCTS)
        return ASSAY_OK;
    builder *builder = malloc(sizeof *builder);
    if (!builder)
        return FAIL_NO_MEMORY(error);
    builder->device = device;
    assay_status status = find_with(builder, steps, count, result, error);
    free(builder);
    return status;
}

void resident_free_chains(chain_list *self) {
    for (int i = 0; i < self->count; i++) {
        free(self->chains[i].stages);
        free(self->chains[i].copies);
    }
    free(self->chains);
    *self = (chain_list){0};
}
