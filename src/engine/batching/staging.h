// What a step reads and what it gives, on the host and on the device. Each goes in one copy.
//
// The inputs are the fields of each pass, and then the page tables. Those are column-major, so the
// columns that no text has reached come last, and are not copied.
#pragma once

#include "engine/batching/step.h"

// Each has a row of 4-byte values for each sequence, but the first, which has a value for each row.
typedef enum step_field {
    FIELD_IDS,
    FIELD_LENGTHS,
    FIELD_ENDS,
    FIELD_LAST_ROWS,
    FIELD_READ_SLOTS,
    FIELD_WRITE_SLOTS,
    FIELD_DRAWS, // the position after which it draws, if only to check the logits; −1 if idle
    FIELD_UNIFORMS,
    FIELD_SETTINGS,
    FIELD_PENALTIES,
    FIELD_SPANS,

    FIRST_OUTPUT,
    FIELD_TOKENS = FIRST_OUTPUT,
    FIELD_NOT_FINITE,
    FIELD_LOGPROBS, // these three only if the shape has them
    FIELD_TOP_TOKENS,
    FIELD_TOP_LOGPROBS,
    FIELD_COUNT,
} step_field;

typedef struct mirror {
    int32_t *host;
    assay_buffer *device;
    int64_t count;
} mirror;

typedef struct step_staging {
    const paged_cache *cache;
    mirror inputs, outputs;
    mirror history;     // the texts of the requests that have penalties, end to end
    int64_t used_count; // of the inputs, by the step that is being staged
} step_staging;

// No shape will be larger in any way. Close it even after a failure.
assay_status staging_open(step_staging *self, const paged_cache *cache, step_shape largest,
                          assay_error *error);
void staging_close(step_staging *self);

assay_tensor staging_field(const step_staging *self, step_shape shape, int pass, step_field field);
assay_tensor staging_table(const step_staging *self, step_shape shape, page_group group);

// What a round has drawn before that pass: [1, pass].
assay_tensor staging_drawn(const step_staging *self, step_shape shape, int pass);

// Fills in the bulk of the inputs, which does not depend on the step that is still running.
void staging_prepare(step_staging *self, const engine_step *step);

// Fills in the rest, and copies all to the device.
assay_status staging_send(step_staging *self, const engine_step *step, assay_error *error);

// Waits for the step. Its outputs then last until the next such call.
assay_status staging_receive(step_staging *self, const engine_step *step, assay_error *error);

// The host's copy of a field, from that row on.
void *staging_row(const step_staging *self, step_shape shape, int pass, step_field field,
                  int64_t row);
