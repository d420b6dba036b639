#include "harness/check/rig.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

enum { SLOT_ALIGNMENT = 256 };

static rig_slots measure(const case_layout *layout, int operand, int64_t guard) {
    const view *tensor = &layout->problem.views[operand];
    if (!tensor->rank || layout->home[operand] != operand)
        return (rig_slots){0};
    int64_t lead = guard + (int64_t)layout->call.tensors[operand].offset;
    int64_t bytes = lead + tensor->bytes + guard;
    return (rig_slots){NULL, lead, bytes, round_up(bytes, SLOT_ALIGNMENT)};
}

int64_t rig_copy_bytes(const case_layout *layout) {
    int64_t bytes = 0;
    FOR_EACH (i, layout->call.op->operands)
        bytes += measure(layout, i, GUARD_BYTES).pitch;
    return bytes;
}

bool rig_is_written(const rig *self, int operand) {
    FOR_EACH (i, self->layout->call.op->operands)
        if (self->layout->home[i] == operand &&
            operand_is(self->layout->call.op, i, OPERAND_OUTPUT))
            return true;
    return false;
}

static assay_status place(rig *self, int operand, int copies, assay_error *error) {
    rig_slots *slots = &self->slots[operand];
    assay_buffer_free(slots->buffer);
    *slots = measure(self->layout, operand, self->guard);
    if (slots->bytes == 0)
        return ASSAY_OK;
    slots->copies = copies;
    int64_t bytes = (copies - 1) * slots->pitch + slots->bytes;
    slots->buffer = assay_buffer_new(self->device, (size_t)bytes, error);
    if (!slots->buffer)
        return error->status;
    slots->buffer->guard_bytes = self->guard;
    return ASSAY_OK;
}

static assay_status place_all(rig *self, int64_t guard, assay_error *error) {
    self->guard = guard;
    int64_t largest = 1;
    FOR_EACH (i, self->layout->call.op->operands) {
        TRY(place(self, i, self->copies, error));
        largest = max_i64(largest, self->slots[i].bytes);
    }
    free(self->fetched);
    free(self->background);
    self->fetched = malloc((size_t)largest);
    self->background = malloc((size_t)largest);
    return self->fetched && self->background ? ASSAY_OK : FAIL_NO_MEMORY(error);
}

assay_status rig_new(rig *self, assay_device *device, const case_layout *layout, int copies,
                     bool guarded, assay_error *error) {
    *self = (rig){.device = device, .layout = layout, .copies = copies};
    return place_all(self, guarded ? GUARD_BYTES : 0, error);
}

assay_status rig_prepare_timing(rig *self, int copies, assay_error *error) {
    self->is_timed = true;
    FOR_EACH (i, self->layout->call.op->operands)
        if (copies > self->copies && rig_is_written(self, i))
            TRY(place(self, i, copies, error));
    return ASSAY_OK;
}

int64_t rig_written_bytes(const rig *self) {
    int64_t bytes = 0;
    FOR_EACH (i, self->layout->call.op->operands)
        bytes += rig_is_written(self, i) ? self->slots[i].pitch : 0;
    return bytes;
}

void rig_free(rig *self) {
    for (int i = 0; i < OP_MAX_OPERANDS; i++)
        assay_buffer_free(self->slots[i].buffer);
    free(self->fetched);
    free(self->background);
    *self = (rig){0};
}

static int64_t slot_start(const rig_slots *slots, int copy) {
    return slots->copies ? copy % slots->copies * slots->pitch : 0;
}

probe_range rig_range(const rig *self, int operand, int copy) {
    const rig_slots *slots = &self->slots[self->layout->home[operand]];
    return (probe_range){slots->buffer, slot_start(slots, copy) + slots->lead,
                         self->layout->problem.views[operand].bytes};
}

op_call rig_call(const rig *self, int copy) {
    op_call call = self->layout->call;
    FOR_EACH (i, call.op->operands) {
        probe_range range = rig_range(self, i, copy);
        call.tensors[i].buffer = range.buffer;
        call.tensors[i].offset = (size_t)range.offset;
    }
    return call;
}

// ---- Filling ----

static assay_status write_poison(rig *self, assay_buffer *buffer, int64_t offset, int64_t bytes,
                                 uint8_t poison, assay_error *error) {
    memset(self->background, poison, (size_t)bytes);
    return bytes
               ? assay_buffer_write(buffer, (size_t)offset, self->background, (size_t)bytes, error)
               : ASSAY_OK;
}

assay_status rig_fill(rig *self, int operand, int copy, const uint8_t *image, uint8_t poison,
                      assay_error *error) {
    const rig_slots *slots = &self->slots[operand];
    int64_t start = slot_start(slots, copy);
    if (!image)
        return write_poison(self, slots->buffer, start, slots->bytes, poison, error);
    probe_range tensor = rig_range(self, operand, copy);
    TRY(write_poison(self, slots->buffer, start, slots->lead, poison, error));
    TRY(assay_buffer_write(slots->buffer, (size_t)tensor.offset, image, (size_t)tensor.bytes,
                           error));
    return write_poison(self, slots->buffer, tensor.offset + tensor.bytes, self->guard, poison,
                        error);
}

assay_status rig_load(rig *self, const trial *trial, int operand, assay_error *error) {
    if (trial->test_case->has_far_guards && !self->is_timed && self->guard == GUARD_BYTES)
        TRY(place_all(self, FAR_GUARD_BYTES, error));
    const rig_slots *slots = &self->slots[operand];
    if (!slots->buffer)
        return ASSAY_OK;
    bool is_written = rig_is_written(self, operand);
    int64_t copies = is_written && self->launches ? self->launches : slots->copies;
    uint8_t poison = is_written ? POISON_PLAUSIBLE : POISON_NAN;
    TRY(rig_fill(self, operand, 0, trial->images[operand], poison, error));
    for (int64_t done = 1; done < copies; done *= 2) {
        int64_t bytes = (min_i64(done, copies - done) - 1) * slots->pitch + slots->bytes;
        TRY(self->device->backend->copy(slots->buffer, (size_t)(done * slots->pitch), 0,
                                        (size_t)bytes, error));
    }
    return ASSAY_OK;
}

// ---- Inspecting ----

static assay_status fetch(rig *self, int operand, int copy, assay_error *error) {
    const rig_slots *slots = &self->slots[operand];
    return assay_buffer_read(slots->buffer, (size_t)slot_start(slots, copy), self->fetched,
                             (size_t)slots->bytes, error);
}

bool guard_is_intact(const uint8_t *guard, int64_t bytes, uint8_t poison) {
    return bytes == 0 || (*guard == poison && memcmp(guard, guard + 1, (size_t)bytes - 1) == 0);
}

void guard_fail(const assay_device *device, verdict *verdict, const char *name, int64_t count,
                int64_t first, int64_t bytes) {
    if (device->capabilities.binding_bytes && first >= bytes + GUARD_REACH)
        verdict_fail(verdict, FAULT_OUT_OF_BOUNDS,
                     "%s was written at an index before its start, or over %s past its end", name,
                     bytes_in_words(GUARD_REACH).string);
    else
        verdict_fail_outside(verdict, name, count, first, bytes);
}

// Compares the fetched slot with `image`, and with `poison` all around it.
static void compare_slot(const rig *self, int operand, const uint8_t *image, uint8_t poison,
                         fault inside, const char *name, verdict *verdict) {
    const rig_slots *slots = &self->slots[operand];
    int64_t bytes = self->layout->problem.views[operand].bytes;
    const uint8_t *tensor = self->fetched + slots->lead;
    bool intact = memcmp(tensor, image, (size_t)bytes) == 0;
    if (intact && guard_is_intact(self->fetched, slots->lead, poison) &&
        guard_is_intact(tensor + bytes, self->guard, poison))
        return;
    int64_t count = 0, first = 0;
    for (int64_t i = -slots->lead; i < bytes + self->guard; i++) {
        if (i == 0 && intact)
            i = bytes - 1;
        else if (tensor[i] != (i >= 0 && i < bytes ? image[i] : poison) && count++ == 0)
            first = i;
    }
    if (count == 0 || verdict->fault)
        return;
    verdict->count = count;
    if (first >= 0 && first < bytes && inside == FAULT_INPUT_CHANGED)
        verdict_fail(verdict, inside,
                     "%" PRId64 " bytes of the input %s changed; first byte %" PRId64, count, name,
                     first);
    else
        guard_fail(self->device, verdict, name, count, first, bytes);
}

assay_status rig_read_output(rig *self, const trial *trial, int output, int copy, uint8_t poison,
                             float *values, verdict *verdict, assay_error *error) {
    int home = self->layout->home[output];
    TRY(fetch(self, home, copy, error));
    const uint8_t *background = trial->images[home];
    if (!background)
        background = memset(self->background, poison, (size_t)self->layout->plain[output].bytes);
    trial_take_output(trial, output, self->fetched + self->slots[home].lead, background, values);
    compare_slot(self, home, background, poison, FAULT_OUT_OF_BOUNDS,
                 case_operand_name(trial->test_case, output), verdict);
    return ASSAY_OK;
}

assay_status rig_check_inputs(rig *self, const trial *trial, int copy, verdict *verdict,
                              assay_error *error) {
    const op *op = self->layout->call.op;
    FOR_EACH (i, op->operands) {
        if (!self->slots[i].buffer || rig_is_written(self, i))
            continue;
        TRY(fetch(self, i, copy, error));
        compare_slot(self, i, trial->images[i], POISON_NAN, FAULT_INPUT_CHANGED,
                     case_operand_name(trial->test_case, i), verdict);
    }
    return ASSAY_OK;
}
