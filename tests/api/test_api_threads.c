// Threads that each have their own batch, on two handles of one device and on two devices.
#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "support/devices.h"

enum { THREADS = 4, SUBMITS = 20, DIM = 256 };

typedef struct counter {
    assay_device *device;
    assay_tensor ones; // shared with the other threads on that device
    int submits;
    float sums[DIM];
    assay_status status;
    assay_error error;
} counter;

static assay_status count_in(counter *self, assay_buffer *buffer, assay_batch *batch) {
    assay_tensor sums = ASSAY_TENSOR(buffer, ASSAY_F32, 1, DIM);
    TRY(assay_buffer_write(buffer, 0, self->sums, sizeof self->sums, &self->error));
    assay_batch_add(batch, ASSAY_ADD(.a = sums, .b = self->ones, .out = sums));
    for (int i = 0; i < self->submits; i++) {
        TRY(assay_batch_submit(batch, &self->error));
        if (i % 8 == 0)
            TRY(assay_batch_wait(batch, &self->error));
    }
    return assay_buffer_read(buffer, 0, self->sums, sizeof self->sums, &self->error);
}

static void *count(void *argument) {
    counter *self = argument;
    assay_buffer *buffer = assay_buffer_new(self->device, sizeof self->sums, &self->error);
    assay_batch *batch = assay_batch_new(self->device);
    self->status = buffer ? count_in(self, buffer, batch) : self->error.status;
    assay_batch_free(batch);
    assay_buffer_free(buffer);
    return NULL;
}

static assay_tensor ones_on(testbed *bed, assay_device *device) {
    float ones[DIM];
    for (int i = 0; i < DIM; i++)
        ones[i] = 1;
    assay_buffer *buffer = testbed_keep(bed, assay_buffer_new(device, sizeof ones, &bed->error));
    ASSERT_OK(assay_buffer_write(buffer, 0, ones, sizeof ones, &bed->error), &bed->error);
    return ASSAY_TENSOR(buffer, ASSAY_F32, 1, DIM);
}

static void count_beside(testbed *bed, const char *other_id) {
    assay_device *devices[] = {bed->device,
                               assay_device_open(ASSAY_DEVICE(.id = other_id), &bed->error)};
    REQUIRE(devices[1], "%s", bed->error.message);
    assay_tensor ones[] = {ones_on(bed, devices[0]), ones_on(bed, devices[1])};

    counter *counters = testbed_memory(bed, THREADS, sizeof *counters);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        counters[i] = (counter){devices[i % 2], ones[i % 2], .submits = (i + 1) * SUBMITS};
        assert_int_equal(pthread_create(&threads[i], NULL, count, &counters[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) {
        ASSERT_OK(counters[i].status, &counters[i].error);
        for (int j = 0; j < DIM; j++)
            assert_true(counters[i].sums[j] == (float)counters[i].submits);
    }
    assay_device_close(devices[1]);
    const assay_op *mixed = ASSAY_ADD(.a = ones[0], .b = ones[1], .out = ones[0]);
    ASSERT_FAILS(assay_run(bed->device, mixed, &bed->error), &bed->error, ASSAY_ERROR_ARGUMENT,
                 "another device");
}

DEVICE_TEST(threads_on_two_handles_keep_their_own_counts) {
    count_beside(bed, bed->id);
}

static void note_if_later(const assay_device_info *info, void *user) {
    words *ids = user; // the device, and the next one after it that can be used
    if (!*ids[0].string && !*ids[1].string && !*info->unavailable)
        string_append(ids[1].string, sizeof ids[1].string, "%s", info->id);
    if (strcmp(info->id, ids[0].string) == 0)
        *ids[0].string = 0;
}

DEVICE_TEST(threads_on_two_devices_keep_their_own_counts) {
    words ids[2] = {0};
    string_append(ids[0].string, sizeof ids[0].string, "%s", bed->id);
    assay_device_list(note_if_later, ids);
    if (!*ids[1].string)
        skip();
    print_message("Beside %s\n", ids[1].string);
    count_beside(bed, ids[1].string);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_on_two_handles_keep_their_own_counts),
        cmocka_unit_test(threads_on_two_devices_keep_their_own_counts),
    };
    return run_on_every_device(tests, COUNT_OF(tests));
}
