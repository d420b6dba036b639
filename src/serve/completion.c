// Answering /v1/chat/completions and /v1/completions: a request becomes a job, and the job's tokens
// the body.
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "base/sizes.h"
#include "serve/allocator.h"
#include "serve/exchange.h"

enum {
    LARGE_BODY_BYTES = 256 << 10,
    BLOCK_BYTES = 16 << 10, // of a stream, that are written ahead of the socket
    WATCH_MS = 500,         // how soon a client that waits is seen to have left
    HEARTBEAT_MS = 15000,   // of silence, after which a stream says that it is alive
};

// A tree of JSON may take a hundred times the memory of its text, so large bodies take turns.
static assay_status parse(http_exchange *self) {
    http_server *server = self->server;
    bool is_large = self->body.length > LARGE_BODY_BYTES;
    if (is_large)
        pthread_mutex_lock(&server->large_body);
    assay_status status =
        request_parse(&server->model, self->route == ROUTE_CHAT, text_string(&self->body),
                      self->body.length, &self->request, &self->fault);
    exchange_drop_body(self);
    if (is_large) {
        allocator_give_back();
        pthread_mutex_unlock(&server->large_body);
    }
    return status;
}

static assay_status start(http_exchange *self) {
    http_server *server = self->server;
    uint64_t key = random_at(server->seed, server->request_count++);
    TRY(parse(self));
    TRY(answer_open(&self->answer, &server->model, &self->request, random_at(key, 0),
                    &self->fault.error));
    return job_open(&server->relay, &self->request, random_at(key, 1), self->start_us, &self->job,
                    &self->fault);
}

// Waits a little for tokens, and adds them to the answer.
static assay_status advance(http_exchange *self) {
    api_answer *answer = &self->answer;
    TRY(job_wait(self->job, WATCH_MS, &self->fault.error));
    for (drawn next; answer->output.length < BLOCK_BYTES && job_next(self->job, &next);) {
        TRY(answer_add(answer, &next, &self->fault.error));
        if (answer->choices[next.choice].finish_reason)
            job_cancel(self->job, next.choice);
    }
    return ASSAY_OK;
}

// While there is output, writing it shows whether the client is there.
static bool has_left(const http_exchange *self) {
    return self->answer.output.length == 0 && socket_has_hung_up(exchange_socket(self));
}

static ssize_t read_stream(void *user, uint64_t position, char *buffer, size_t capacity) {
    (void)position;
    http_exchange *self = user;
    text *output = &self->answer.output;
    if (self->sent_bytes == output->length)
        output->length = self->sent_bytes = 0;
    double heartbeat_us = clock_us() + HEARTBEAT_MS * 1e3;
    while (output->length == 0 && self->answer.open_count > 0) {
        if (advance(self) != ASSAY_OK) {
            self->status = fault_status(&self->fault);
            answer_break_off(&self->answer, &self->fault);
        } else if (has_left(self)) {
            return MHD_CONTENT_READER_END_WITH_ERROR;
        } else if (output->length == 0 && clock_us() > heartbeat_us) {
            text_add(output, ": waiting\n\n");
        }
    }
    if (output->failed)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    int64_t bytes = min_i64((int64_t)capacity, (int64_t)(output->length - self->sent_bytes));
    if (bytes == 0)
        return MHD_CONTENT_READER_END_OF_STREAM;
    memcpy(buffer, output->data + self->sent_bytes, (size_t)bytes);
    self->sent_bytes += (size_t)bytes;
    return bytes;
}

static int send_stream(http_exchange *self) {
    MHD_Response *response =
        mhd.create_response_from_callback(MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_stream, self, NULL);
    if (response) // or nginx would gather it
        mhd.add_response_header(response, "X-Accel-Buffering", "no");
    return exchange_send(self, HTTP_OK, "text/event-stream; charset=utf-8", response);
}

int completion_answer(http_exchange *self) {
    // The time that the server takes is not the client's idleness.
    mhd.set_connection_option(self->connection, MHD_CONNECTION_OPTION_TIMEOUT, 0U);
    assay_status status = start(self);
    while (status == ASSAY_OK && !self->request.is_streamed && self->answer.open_count > 0) {
        status = advance(self);
        if (has_left(self))
            return MHD_NO;
    }
    mhd.set_connection_option(self->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              (unsigned)MOST_IDLE_SECONDS);
    if (status != ASSAY_OK)
        return exchange_send_fault(self);
    return self->request.is_streamed
               ? send_stream(self)
               : exchange_send_text(self, HTTP_OK, JSON_TYPE, &self->answer.output);
}

void completion_end(http_exchange *self) {
    job_close(self->job);
    answer_close(&self->answer);
    request_close(&self->request);
}
