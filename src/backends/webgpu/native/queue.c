// Errors, and the calls that must not be made after one.
#include "backends/webgpu/native/native.h"

void webgpu_note_error(webgpu_device *self, assay_status status, WGPUStringView message) {
    if (self->noted != ASSAY_OK) // the rest follow from the first
        return;
    self->noted = status;
    text_free(&self->message);
    text_free(&self->lines);
    // Its messages are laid out over many indented lines.
    bool after_space = true;
    for (size_t i = 0; message.data && i < message.length && message.data[i]; i++) {
        text_add_bytes(&self->lines, &message.data[i], 1);
        bool is_space = message.data[i] == ' ' || message.data[i] == '\n';
        if (!is_space || !after_space)
            text_add(&self->message, "%c", is_space ? ' ' : message.data[i]);
        after_space = is_space;
    }
}

assay_status webgpu_take_error(webgpu_device *self, assay_error *error) {
    assay_status status = self->noted;
    if (status == ASSAY_OK)
        return ASSAY_OK;
    if (!self->is_lost) // which it stays
        self->noted = ASSAY_OK;
    const char *message = text_string(&self->message), *cause = strstr(message, "Caused by: ");
    return FAIL(error, status, "%s", cause ? cause + strlen("Caused by: ") : message);
}

assay_status webgpu_await(webgpu_device *self, WGPUSubmissionIndex ticket, assay_error *error) {
    TRY(webgpu_take_error(self, error));
    self->wgpu->DevicePoll(self->handle, true, &ticket);
    return webgpu_take_error(self, error);
}

// Each submission in flight holds memory of the driver's, so the host may be at most two laps
// ahead.
static assay_status keep_pace(webgpu_device *self, WGPUSubmissionIndex latest, assay_error *error) {
    enum { LAP = 32 };
    if (self->sent++ % LAP)
        return ASSAY_OK;
    WGPUSubmissionIndex earlier = self->checkpoint;
    self->checkpoint = latest;
    return earlier ? webgpu_await(self, earlier, error) : ASSAY_OK;
}

WGPUCommandBuffer webgpu_finish(webgpu_device *self, WGPUCommandEncoder encoder) {
    WGPUCommandBuffer commands = self->wgpu->CommandEncoderFinish(encoder, NULL);
    self->wgpu->CommandEncoderRelease(encoder);
    return commands;
}

assay_status webgpu_send(webgpu_device *self, WGPUCommandEncoder encoder,
                         WGPUSubmissionIndex *ticket, assay_error *error) {
    return webgpu_send_finished(self, webgpu_finish(self, encoder), ticket, error);
}

assay_status webgpu_send_finished(webgpu_device *self, WGPUCommandBuffer commands,
                                  WGPUSubmissionIndex *ticket, assay_error *error) {
    assay_status status = webgpu_take_error(self, error);
    if (status == ASSAY_OK) {
        WGPUSubmissionIndex submitted = self->wgpu->QueueSubmitForIndex(self->queue, 1, &commands);
        self->unsent_bytes = 0;
        if (ticket)
            *ticket = submitted;
        status = (ticket ? keep_pace : webgpu_await)(self, submitted, error);
    }
    self->wgpu->CommandBufferRelease(commands);
    return status;
}
