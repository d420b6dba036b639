#include "harness/check/scratch.h"

#include <stdlib.h>
#include <string.h>

int64_t scratch_watched_offset(int64_t offset, int guards_before) {
    return offset + (int64_t)guards_before * (FAR_GUARD_BYTES - GUARD_BYTES);
}

// The scratch of one launch, on the host.
typedef struct scratch_image {
    const test_case *test_case;
    const step *step;
    int64_t guard;
    uint8_t *all;
} scratch_image;

static uint8_t *tensor_of(const scratch_image *self, int index) {
    int64_t offset = self->test_case->scratch[index].offset;
    return self->all +
           (self->step->is_watched ? scratch_watched_offset(offset, 2 * index + 1) : offset);
}

// The variant fills the tensors where they lie between near guards, so they are then moved apart.
static void fill(const scratch_image *self, uint8_t poison) {
    const variant *variant = self->step->variant;
    memset(self->all, POISON_NAN, (size_t)self->step->plan.scratch_bytes);
    if (variant->launches.fill_scratch)
        variant->launches.fill_scratch(variant, self->all);
    for (int i = self->test_case->scratch_count - 1; i >= 0; i--) {
        const scratch_tensor *next = &self->test_case->scratch[i];
        uint8_t *tensor =
            memmove(tensor_of(self, i), self->all + next->offset, (size_t)next->bytes);
        memset(tensor - self->guard, poison, (size_t)self->guard);
        memset(tensor + next->bytes, poison, (size_t)self->guard);
    }
}

static void judge(const scratch_image *self, const assay_device *device, uint8_t poison,
                  verdict *verdict) {
    for (int i = 0; i < self->test_case->scratch_count; i++) {
        const scratch_tensor *next = &self->test_case->scratch[i];
        const uint8_t *tensor = tensor_of(self, i);
        if (guard_is_intact(tensor - self->guard, self->guard, poison) &&
            guard_is_intact(tensor + next->bytes, self->guard, poison))
            continue;
        int64_t count = 0, first = 0;
        for (int64_t at = -self->guard; at < next->bytes + self->guard; at++)
            if ((at < 0 || at >= next->bytes) && tensor[at] != poison && count++ == 0)
                first = at;
        guard_fail(device, verdict, next->name, count, first, next->bytes);
    }
}

static assay_status run(const scratch_image *self, assay_batch *batch, uint8_t poison,
                        verdict *verdict, assay_error *error) {
    TRY(assay_batch_prepare(batch, error));
    probe_range memory = batch_last_scratch(batch);
    size_t offset = (size_t)memory.offset, bytes = (size_t)memory.bytes;
    fill(self, poison);
    TRY(assay_buffer_write(memory.buffer, offset, self->all, bytes, error));
    TRY(assay_batch_submit(batch, error));
    TRY(assay_batch_wait(batch, error));
    TRY(assay_buffer_read(memory.buffer, offset, self->all, bytes, error));
    judge(self, batch_device(batch), poison, verdict);
    return ASSAY_OK;
}

assay_status scratch_run_guarded(assay_batch *batch, const test_case *test_case, uint8_t poison,
                                 verdict *verdict, assay_error *error) {
    const step *last = batch_last_step(batch);
    if (!last || test_case->scratch_count == 0)
        return batch_run(batch, error);
    scratch_image self = {.test_case = test_case,
                          .step = last,
                          .guard = last->is_watched ? FAR_GUARD_BYTES : GUARD_BYTES,
                          .all = malloc((size_t)last->plan.scratch_bytes)};
    assay_status status =
        self.all ? run(&self, batch, poison, verdict, error) : FAIL_NO_MEMORY(error);
    free(self.all);
    return status;
}
