#include "harness/check/bridge.h"

#include <math.h>
#include <stdlib.h>

#include "base/sizes.h"
#include "base/text.h"

assay_status bridge_open(bridge *self, python_answerer *answerer, assay_device *device,
                         assay_error *error) {
    const uint64_t legacy_stream = 1; // CUDA's handle for it
    *self = (bridge){.answerer = answerer};
    return device->backend->adopt_stream
               ? assay_device_adopt_stream(device, host_pointer(legacy_stream), error)
               : ASSAY_OK;
}

void bridge_close(bridge *self) {
    json_decref(self->answer);
    *self = (bridge){0};
}

void bridge_begin_case(bridge *self) {
    self->is_interpreted = false;
    *self->notes = 0;
}

void bridge_note(bridge *self, const char *note) {
    if (!strstr(self->notes, note))
        string_append(self->notes, sizeof self->notes, "%s%s", *self->notes ? "; " : "", note);
}

static assay_status read_failure(bridge *self, assay_error *error) {
    static const struct {
        const char *name;
        assay_status status;
    } others[] = {
        {"reference", ASSAY_ERROR_FILE},
        {"memory", ASSAY_ERROR_MEMORY},
        {"needs_gpu", ASSAY_ERROR_UNSUPPORTED},
        {"usage", ASSAY_ERROR_ARGUMENT},
    };
    const char *kind = bridge_text(self, "failure"), *message = bridge_text(self, "message");
    if (!*kind)
        return ASSAY_OK;
    for (int i = 0; i < COUNT_OF(others); i++)
        if (strcmp(kind, others[i].name) == 0)
            return FAIL(error, others[i].status, "%s", message);
    self->fault = FAULT_DID_NOT_RUN;
    for (fault each = FAULT_DID_NOT_RUN; each < FAULT_COUNT; each++)
        if (strcmp(kind, fault_name(each)) == 0)
            self->fault = each;
    return FAIL(error, ASSAY_ERROR_DEVICE, "%s", message);
}

assay_status bridge_ask(bridge *self, const char *method, json_t *arguments, assay_error *error) {
    self->fault = FAULT_NONE;
    json_decref(self->answer);
    self->answer = NULL;
    json_t *question = json_pack("{ss so}", "method", method, "arguments", arguments);
    char *dumped = json_dumps(question, JSON_COMPACT);
    json_decref(question);
    if (!dumped)
        return REFUSE(error, "a path or a name for Python is not UTF-8");
    if (self->progress)
        self->progress();
    const char *answer = self->answerer(dumped);
    free(dumped);
    self->answer = answer ? json_loads(answer, 0, NULL) : NULL;
    if (!self->answer)
        return FAIL(error, ASSAY_ERROR_DEVICE, "Python gave no answer to '%s'", method);
    self->is_interpreted |= bridge_flag(self, "interpreted");
    const json_t *notes = json_object_get(self->answer, "notes");
    for (size_t i = 0; i < json_array_size(notes); i++)
        if (json_is_string(json_array_get(notes, i)))
            bridge_note(self, json_string_value(json_array_get(notes, i)));
    return read_failure(self, error);
}

double bridge_number(const bridge *self, const char *name) {
    return json_number_value(json_object_get(self->answer, name));
}

bool bridge_flag(const bridge *self, const char *name) {
    return json_is_true(json_object_get(self->answer, name));
}

const char *bridge_text(const bridge *self, const char *name) {
    const char *found = json_string_value(json_object_get(self->answer, name));
    return found ? found : "";
}

void *bridge_pointer(const bridge *self, const char *name) {
    return host_pointer((uint64_t)json_integer_value(json_object_get(self->answer, name)));
}

void bridge_add_hold(assay_device *device, assay_batch *batch, double time_us) {
    const double late_copy_us = 28; // on an H100: the probe sleeps for 50,000 clocks
    if (!device->info.is_gpu)
        return;
    assay_error cause;
    assay_buffer *buffer = assay_buffer_new(device, 512, &cause);
    if (!buffer) {
        batch_refuse(batch, cause.status, &cause);
        return;
    }
    for (int i = 0; i < (int)ceil(time_us / late_copy_us); i++)
        batch_add_probe(batch, PROBE_LATE_COPY, (probe_range){buffer, 0, 2},
                        (probe_range){buffer, 256, 2});
    assay_buffer_free(buffer); // the batch keeps it
}

static void note_usable(const assay_device_info *info, void *user) {
    *(bool *)user |= !*info->unavailable;
}

const char *bridge_default_device(void) {
    for (const backend *const *next = backends; *next; next++) {
        bool is_usable = false;
        if ((*next)->adopt_stream)
            (*next)->list(note_usable, &is_usable);
        if (is_usable)
            return (*next)->name;
    }
    return "cpu";
}
