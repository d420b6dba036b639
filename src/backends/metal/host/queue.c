// Command buffers in flight. They are retired in order, by whichever thread needs one to have
// ended, and each leaves its times and its error with its program.
#include <math.h>

#include "backends/metal/host/host.h"

static void note_times(const metal_flight *flight) {
    double start = send_start_seconds(flight->commands), end = send_end_seconds(flight->commands);
    const int entries[] = {0, flight->stage};
    const bool begins[] = {flight->begins_submit, flight->begins_stage};
    for (int i = 0; i < (flight->stage ? 2 : 1); i++) {
        metal_interval *time = &flight->outcome->times[entries[i]];
        time->start = begins[i] ? start : fmin(time->start, start);
        time->end = begins[i] ? end : fmax(time->end, end);
    }
}

static assay_status retire_oldest(metal_device *self, assay_error *error) {
    const metal_flight *oldest = &self->flights[self->first_flight];
    metal_outcome *outcome = oldest->outcome;
    send_wait(oldest->commands);
    assay_status status = ASSAY_OK;
    if (send_status(oldest->commands) != MTL_STATUS_COMPLETED) {
        const char *reason = ns_error_text(send_error(oldest->commands));
        status = FAIL(error, ASSAY_ERROR_DEVICE, "Metal: %s", reason);
        if (outcome->error.status == ASSAY_OK)
            error_set(&outcome->error, status, "Metal: %s", reason);
    }
    note_times(oldest);
    send_release(oldest->commands);
    outcome->in_flight--;
    self->first_flight = (self->first_flight + 1) % MOST_IN_FLIGHT;
    self->flight_count--;
    return status;
}

void metal_make_room(metal_device *self) {
    if (self->flight_count == MOST_IN_FLIGHT)
        retire_oldest(self, NULL);
}

void metal_commit(metal_device *self, metal_flight flight) {
    send_commit(send_retain(flight.commands));
    flight.outcome->in_flight++;
    self->flights[(self->first_flight + self->flight_count++) % MOST_IN_FLIGHT] = flight;
}

assay_status metal_await(metal_device *self, metal_outcome *outcome, assay_error *error) {
    void *pool = objc.push_pool();
    pthread_mutex_lock(&self->queue_lock);
    while (outcome->in_flight > 0)
        retire_oldest(self, NULL);
    pthread_mutex_unlock(&self->queue_lock);
    assay_status status = outcome->error.status;
    if (status != ASSAY_OK && error)
        *error = outcome->error;
    outcome->error.status = ASSAY_OK;
    return metal_leave(pool, status);
}

assay_status metal_settle(assay_device *device, assay_error *error) {
    metal_device *self = device->state;
    void *pool = objc.push_pool();
    pthread_mutex_lock(&self->queue_lock);
    assay_status status = ASSAY_OK;
    while (self->flight_count > 0) {
        assay_status next = retire_oldest(self, status == ASSAY_OK ? error : NULL);
        status = status == ASSAY_OK ? next : status;
    }
    pthread_mutex_unlock(&self->queue_lock);
    return metal_leave(pool, status);
}
