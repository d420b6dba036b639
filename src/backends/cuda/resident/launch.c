// A chain on the device. Its memory has resident.cu's launch_state, the stages with their
// arguments, the deferred copies, and then the mail.
#include <string.h>

#include "backends/cuda/resident/chain.h"
#include "base/sizes.h"

enum { STATE_BYTES = 256, LINE_BYTES = 128 };

static void pad(text *bytes, size_t length) {
    while (bytes->length < length && !bytes->failed)
        text_add_bytes(bytes, &(uint64_t){0}, sizeof(uint64_t));
}

static void add_arguments(stage_part part, const program *program, text *bytes) {
    for (int i = 0; part.source && i < part.launch->argument_count; i++) {
        argument given = part.launch->arguments[i];
        kernel_argument value = cuda_resolve(program, part.step, given);
        text_add_bytes(bytes, &value, argument_bytes(&part.step->problem, given));
    }
}

static void add_stage(const chain_stage *stage, size_t size, const program *program, text *bytes) {
    size_t start = bytes->length;
    stage_header header = stage->header;
    text_add_bytes(bytes, &header, sizeof header);
    add_arguments(stage->plan.main, program, bytes);
    header.helper_offset = (uint16_t)(bytes->length - start);
    add_arguments(stage->plan.helper, program, bytes);
    pad(bytes, start + size);
    if (!bytes->failed)
        memcpy(bytes->data + start, &header, sizeof header);
}

static assay_status upload(resident_chain *self, const text *bytes, const cuda_driver *driver,
                           CUstream stream, assay_error *error) {
    size_t values = (size_t)(2 * self->mail_values + self->scratch_values);
    TRY(CUDA_CALL(driver, error, cuMemAlloc, &self->memory,
                  bytes->length + values * sizeof(float)));
    TRY(CUDA_CALL(driver, error, cuMemcpyHtoDAsync, self->memory, bytes->data, bytes->length,
                  stream));
    TRY(CUDA_CALL(driver, error, cuMemsetD32Async, self->memory + bytes->length, UINT32_MAX, values,
                  stream));
    return CUDA_CALL(driver, error, cuStreamSynchronize, stream);
}

assay_status resident_upload(resident_chain *self, const program *program, CUstream stream,
                             assay_error *error) {
    const cuda_driver *driver = &((cuda_device *)program->device->state)->driver;
    text bytes = {0};
    pad(&bytes, STATE_BYTES);
    for (int i = 0; i < self->stage_count; i++)
        add_stage(&self->stages[i], (size_t)self->stage_bytes, program, &bytes);
    for (int i = 0; i < self->copy_count; i++)
        text_add_bytes(&bytes, &self->copies[i], sizeof *self->copies);
    pad(&bytes, (size_t)round_up((int64_t)bytes.length, LINE_BYTES));
    self->mail_offset = (int64_t)bytes.length;
    assay_status status =
        bytes.failed ? FAIL_NO_MEMORY(error) : upload(self, &bytes, driver, stream, error);
    text_free(&bytes);
    return status;
}

assay_status resident_launch(const resident_chain *self, const program *program, CUstream stream,
                             bool early, assay_error *error) {
    CUfunction function;
    TRY(cuda_find_kernel(program->device, &self->launch, &function, error));
    CUdeviceptr state = self->memory, stages = state + STATE_BYTES;
    CUdeviceptr mail = state + (uint64_t)self->mail_offset;
    uint32_t half_values = (uint32_t)self->mail_values;
    int32_t count = self->stage_count, copy_count = self->copy_count;
    void *arguments[] = {&state, &stages, &count, &mail, &half_values, &copy_count};
    return cuda_launch(program->device, &self->launch, function, arguments, stream, early, error);
}

void resident_release(resident_chain *self, const cuda_driver *driver) {
    if (self->memory)
        driver->cuMemFree(self->memory);
    self->memory = 0;
}
