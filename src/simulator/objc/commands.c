// Queues, command buffers and compute encoders.
//
// Work is done as late as Metal allows, when something waits for it, so that a host which touches a
// buffer without waiting gets the wrong values.
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "simulator/objc/objects.h"

enum { STATUS_NOT_ENQUEUED = 0, STATUS_COMMITTED = 2, STATUS_COMPLETED = 4, STATUS_ERROR = 5 };
enum { MOST_UNCOMPLETED = 64, MOST_INLINE_BYTES = 4096, OFFSET_MULTIPLE = 4 };

typedef struct size3 {
    uint64_t width, height, depth;
} size3;

typedef struct recorded {
    sim_pipeline *pipeline;
    msl_dispatch dispatch;
} recorded;

typedef struct queue {
    object header;
    pthread_mutex_t lock;
    struct command_buffer *waiting[MOST_UNCOMPLETED]; // oldest first; it has a reference to each
    int waiting_count;
    double clock_seconds; // of a played Mac, on which every dispatch takes 1 ms
} queue;

typedef struct command_buffer {
    object header;
    queue *queue;
    object *kept; // an array of all that its dispatches point into
    recorded *dispatches;
    int count;
    bool is_encoding;
    atomic_int status;
    object *error;
    double start_seconds, end_seconds;
} command_buffer;

typedef struct encoder {
    object header;
    command_buffer *commands; // NULL once it has ended
    recorded *state;
} encoder;

static atomic_int commits;

int simulator_count_commits(void) {
    return commits;
}

// ---- MTLComputeCommandEncoder ----

static recorded *state_of(encoder *self) {
    if (!self->commands)
        misuse("an encoder was used after endEncoding");
    return self->state;
}

static uint64_t slot(uint64_t index) {
    if (index >= MSL_BUFFER_SLOTS)
        misuse("index %llu is beyond an encoder's table", (unsigned long long)index);
    return index;
}

static void set_pipeline(encoder *self, selector message, object *pipeline) {
    state_of(self)->pipeline = expect(pipeline, &pipeline_class, message);
    array_give(self->commands->kept, retain(pipeline));
}

static void set_buffer(encoder *self, selector message, object *given, uint64_t offset,
                       uint64_t index) {
    const sim_buffer *buffer = expect(given, &buffer_class, message);
    if (offset >= buffer->length || offset % OFFSET_MULTIPLE)
        misuse("a buffer of %zu bytes cannot be bound at offset %llu", buffer->length,
               (unsigned long long)offset);
    state_of(self)->dispatch.buffers[slot(index)] =
        (msl_buffer){.memory = buffer->memory, .length = buffer->length, .offset = offset};
    array_give(self->commands->kept, retain(given));
}

typedef struct inline_bytes {
    object header;
    void *copy;
} inline_bytes;

static void inline_bytes_dealloc(void *self) {
    free(((inline_bytes *)self)->copy);
}

static void set_bytes(encoder *self, selector message, void *bytes, uint64_t length,
                      uint64_t index) {
    static const objc_class class = {"bytes", sizeof(inline_bytes), NULL, inline_bytes_dealloc};
    (void)message;
    if (!bytes || length == 0 || length > MOST_INLINE_BYTES)
        misuse("setBytes takes from 1 to %d bytes", MOST_INLINE_BYTES);
    inline_bytes *held = object_new(&class);
    held->copy = memcpy(allocate_zeros(1, length), bytes, length);
    state_of(self)->dispatch.buffers[slot(index)] =
        (msl_buffer){.memory = held->copy, .length = length, .is_read_only = true};
    array_give(self->commands->kept, held);
}

static void set_threadgroup_length(encoder *self, selector message, uint64_t length,
                                   uint64_t index) {
    (void)message;
    if (length % MSL_THREADGROUP_LENGTH_MULTIPLE)
        misuse("a length of threadgroup memory must be a multiple of %d",
               MSL_THREADGROUP_LENGTH_MULTIPLE);
    state_of(self)->dispatch.threadgroup_lengths[slot(index)] = length;
}

static void copy_size(size3 size, uint32_t out[3]) {
    const uint64_t sizes[] = {size.width, size.height, size.depth};
    for (int axis = 0; axis < 3; axis++) {
        if (sizes[axis] == 0 || sizes[axis] > UINT32_MAX)
            misuse("a dispatch cannot have a size of %llu", (unsigned long long)sizes[axis]);
        out[axis] = (uint32_t)sizes[axis];
    }
}

static void record(encoder *self, size3 grid, size3 group, bool grid_is_threads) {
    recorded next = *state_of(self);
    if (!next.pipeline)
        misuse("a dispatch has no pipeline");
    copy_size(grid, next.dispatch.grid);
    copy_size(group, next.dispatch.threads);
    next.dispatch.grid_is_threads = grid_is_threads;
    if (group.width * group.height * group.depth > (uint64_t)next.pipeline->most_threads)
        misuse("a threadgroup has more than its pipeline's %d threads",
               next.pipeline->most_threads);
    command_buffer *commands = self->commands;
    commands->dispatches = array_grow(commands->dispatches, commands->count, sizeof next);
    if (!commands->dispatches)
        misuse("out of memory");
    commands->dispatches[commands->count++] = next;
}

static void dispatch_groups(encoder *self, selector message, size3 grid, size3 group) {
    (void)message;
    record(self, grid, group, false);
}

static void dispatch_threads(encoder *self, selector message, size3 grid, size3 group) {
    (void)message;
    record(self, grid, group, true);
}

static void end_encoding(encoder *self, selector message) {
    (void)message;
    state_of(self);
    self->commands->is_encoding = false;
    release(self->commands);
    self->commands = NULL;
    free(self->state);
}

static void encoder_dealloc(void *self) {
    if (((encoder *)self)->commands)
        misuse("an encoder was released without endEncoding");
}

static const method encoder_methods[] = {
    METHOD("setComputePipelineState:", "v@", set_pipeline),
    METHOD("setBuffer:offset:atIndex:", "v@QQ", set_buffer),
    METHOD("setBytes:length:atIndex:", "v^vQQ", set_bytes),
    METHOD("setThreadgroupMemoryLength:atIndex:", "vQQ", set_threadgroup_length),
    METHOD("dispatchThreadgroups:threadsPerThreadgroup:", "v{QQQ}{QQQ}", dispatch_groups),
    METHOD("dispatchThreads:threadsPerThreadgroup:", "v{QQQ}{QQQ}", dispatch_threads),
    METHOD("endEncoding", "v", end_encoding),
    {0},
};

static const objc_class encoder_class = {"MTLComputeCommandEncoder", sizeof(encoder),
                                         encoder_methods, encoder_dealloc};

// ---- Running ----

// As a kernel that a compiler got wrong: every word that it changes has two bits flipped.
static bool run_wrongly(const recorded *self, char **message) {
    const msl_reflection *kernel = msl_pipeline_reflection(self->pipeline->core);
    const msl_buffer *buffers = self->dispatch.buffers;
    uint32_t *before[MSL_BUFFER_SLOTS] = {0};
    for (const msl_argument *next = kernel->arguments;
         next < kernel->arguments + kernel->argument_count; next++) {
        const msl_buffer *bound = &buffers[next->index];
        if (next->kind == MSL_ARGUMENT_BUFFER && next->is_writable && bound->memory)
            before[next->index] =
                memcpy(allocate_zeros(1, bound->length), bound->memory, bound->length);
    }
    bool ran = msl_run(self->pipeline->core, &self->dispatch, message);
    for (int i = 0; i < MSL_BUFFER_SLOTS; i++) {
        uint32_t *now = buffers[i].memory;
        for (size_t word = 0; before[i] && word < buffers[i].length / sizeof *now; word++)
            if (now[word] != before[i][word])
                now[word] ^= 0x00400040;
        free(before[i]);
    }
    return ran;
}

// With the queue's lock.
static void run_oldest(queue *self) {
    command_buffer *commands = self->waiting[0];
    memmove((void *)self->waiting, (void *)(self->waiting + 1),
            (size_t)--self->waiting_count * sizeof(command_buffer *));
    for (int i = 0; i < commands->count && !commands->error; i++) {
        const recorded *next = &commands->dispatches[i];
        char *message = NULL;
        if (next->pipeline->is_faulty)
            commands->error = error_new("played to fault");
        else if (next->pipeline->is_wrong
                     ? !run_wrongly(next, &message)
                     : !msl_run(next->pipeline->core, &next->dispatch, &message))
            commands->error = error_new(message);
        free(message);
    }
    if (role_is_mac()) {
        commands->start_seconds = self->clock_seconds;
        commands->end_seconds = self->clock_seconds += 1e-3 * commands->count;
    }
    commands->status = commands->error ? STATUS_ERROR : STATUS_COMPLETED;
    release(commands);
}

// ---- MTLCommandBuffer ----

static void check_is_open(const command_buffer *self) {
    if (self->status != STATUS_NOT_ENQUEUED || self->is_encoding)
        misuse("the command buffer %s",
               self->is_encoding ? "has an encoder that has not ended" : "is committed already");
}

static object *compute_encoder(command_buffer *self, selector message) {
    (void)message;
    check_is_open(self);
    self->is_encoding = true;
    encoder *result = object_new(&encoder_class);
    result->commands = retain(self);
    result->state = allocate_zeros(1, sizeof *result->state);
    return autorelease(result);
}

static void commit(command_buffer *self, selector message) {
    (void)message;
    check_is_open(self);
    queue *line = self->queue;
    pthread_mutex_lock(&line->lock);
    if (line->waiting_count == MOST_UNCOMPLETED)
        run_oldest(line);
    line->waiting[line->waiting_count++] = retain(self);
    self->status = STATUS_COMMITTED;
    pthread_mutex_unlock(&line->lock);
    commits++;
}

static void wait_until_completed(command_buffer *self, selector message) {
    (void)message;
    if (self->status == STATUS_NOT_ENQUEUED)
        misuse("a wait for a command buffer that is not committed would never end");
    pthread_mutex_lock(&self->queue->lock);
    while (self->status == STATUS_COMMITTED)
        run_oldest(self->queue);
    pthread_mutex_unlock(&self->queue->lock);
}

GETTER(command_buffer, uint64_t, status)
GETTER(command_buffer, object *, error)
GETTER(command_buffer, double, start_seconds)
GETTER(command_buffer, double, end_seconds)

static void command_buffer_dealloc(void *given) {
    command_buffer *self = given;
    free(self->dispatches);
    release(self->kept);
    release(self->error);
    release(self->queue);
}

static const method command_buffer_methods[] = {
    METHOD("computeCommandEncoder", "@", compute_encoder),
    METHOD("commit", "v", commit),
    METHOD("waitUntilCompleted", "v", wait_until_completed),
    METHOD("status", "Q", command_buffer_status),
    METHOD("error", "@", command_buffer_error),
    METHOD("GPUStartTime", "d", command_buffer_start_seconds),
    METHOD("GPUEndTime", "d", command_buffer_end_seconds),
    {0},
};

static const objc_class command_buffer_class = {"MTLCommandBuffer", sizeof(command_buffer),
                                                command_buffer_methods, command_buffer_dealloc};

// ---- MTLCommandQueue ----

static object *new_commands(queue *self, selector message) {
    (void)message;
    command_buffer *result = object_new(&command_buffer_class);
    result->queue = retain(self);
    result->kept = array_new();
    return autorelease(result);
}

static void queue_dealloc(void *self) {
    pthread_mutex_destroy(&((queue *)self)->lock);
}

static const objc_class queue_class = {
    "MTLCommandQueue", sizeof(queue),
    (const method[]){METHOD("commandBuffer", "@", new_commands), {0}}, queue_dealloc};

object *device_new_queue(sim_device *self, selector message) {
    (void)self, (void)message;
    queue *result = object_new(&queue_class);
    pthread_mutex_init(&result->lock, NULL);
    result->clock_seconds = 1;
    return &result->header;
}
