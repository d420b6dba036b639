// Holds a dispatch to Metal's limits, and shares its threadgroups among the cores.
#include <string.h>

#include "base/machine.h"
#include "base/team.h"
#include "simulator/core/worker.h"

enum { MOST_WORKERS = 16, DEFAULT_PATIENCE_S = 10 };

// Whoever has acquired a pipeline may use these.
static team *crew;
static worker *workers[MOST_WORKERS];
static uint64_t dispatch_count;

static bool measure_grid(job *work, const msl_dispatch *dispatch) {
    const char *name = work->pipeline->name;
    double threads = 1, groups = 1;
    for (int axis = 0; axis < 3; axis++) {
        uint64_t size = dispatch->threads[axis], count = dispatch->grid[axis];
        uint64_t across = dispatch->grid_is_threads ? count : count * size;
        if (!size || !count || across > UINT32_MAX) {
            text_add(work->log, "%s: the grid has %llu threads along %c; it must have from 1 to %u",
                     name, (unsigned long long)(size ? across : 0), "xyz"[axis], UINT32_MAX);
            return false;
        }
        work->group_threads[axis] = (uint32_t)size;
        work->grid_threads[axis] = (uint32_t)across;
        work->groups[axis] = (uint32_t)((across + size - 1) / size);
        threads *= (double)size;
        groups *= work->groups[axis];
    }
    if (threads > work->pipeline->reflection.most_threads)
        text_add(work->log, "%s: a threadgroup has %.0f threads, and the limit is %d", name,
                 threads, work->pipeline->reflection.most_threads);
    else if (groups > UINT32_MAX)
        text_add(work->log, "%s: %.0f threadgroups are too many to simulate", name, groups);
    return !work->log->length;
}

static bool bind_buffer(job *work, const msl_argument *argument, const msl_buffer *buffer,
                        int region) {
    const char *name = work->pipeline->name;
    size_t left = buffer->offset < buffer->length ? buffer->length - buffer->offset : 0;
    char *pointer = buffer->memory ? (char *)buffer->memory + buffer->offset : NULL;
    if (!buffer->memory)
        text_add(work->log, "%s: nothing is bound to '%s', which is buffer %d", name,
                 argument->name, argument->index);
    else if (buffer->offset > buffer->length || (argument->is_reference && left < argument->size))
        text_add(work->log, "%s: '%s' needs %zu bytes, and buffer %d has %zu after its offset",
                 name, argument->name, argument->size, argument->index, left);
    else if (buffer->offset % argument->alignment)
        text_add(work->log, "%s: the offset of '%s' is %zu, and must be a multiple of %zu", name,
                 argument->name, buffer->offset, argument->alignment);
    work->regions[region] = (msl_region){.start = (uintptr_t)buffer->memory,
                                         .readable = buffer->length,
                                         .writable = buffer->is_read_only ? 0 : buffer->length,
                                         .pointer = pointer};
    work->used[work->used_count++] = region;
    return !work->log->length;
}

static void place_in_threadgroup(job *work, int region, size_t bytes, size_t *end) {
    size_t start = (*end + THREADGROUP_GAP + 63) / 64 * 64;
    work->regions[region] = (msl_region){.start = start, .readable = bytes, .writable = bytes};
    work->is_threadgroup[region] = true;
    work->used[work->used_count++] = region;
    *end = start + bytes;
}

// Where function constants leave an argument out, a kernel may still read it for a value that it
// does not use, since Apple's compiler drops that read. Here it gets NaNs.
static void poison_absent_arguments(job *work) {
    static _Alignas(64) char poison[1024];
    memset(poison, 0xff, sizeof poison);
    for (int i = 0; i < MSL_MOST_ARGUMENTS; i++)
        work->regions[i] =
            (msl_region){.start = (uintptr_t)poison, .readable = sizeof poison, .pointer = poison};
}

static bool bind(job *work, const msl_dispatch *dispatch) {
    poison_absent_arguments(work);
    const msl_pipeline *pipeline = work->pipeline;
    size_t total = pipeline->reflection.threadgroup_bytes, end = 0;
    for (int i = 0; i < pipeline->reflection.argument_count; i++) {
        const msl_argument *argument = &pipeline->arguments[i];
        work->names[pipeline->regions[i]] = argument->name;
        if (argument->kind == MSL_ARGUMENT_BUFFER) {
            if (!bind_buffer(work, argument, &dispatch->buffers[argument->index],
                             pipeline->regions[i]))
                return false;
            continue;
        }
        size_t bytes = dispatch->threadgroup_lengths[argument->index];
        if (bytes % MSL_THREADGROUP_LENGTH_MULTIPLE || bytes > MSL_MOST_THREADGROUP_BYTES - total) {
            text_add(
                work->log,
                "%s: '%s' is given %zu bytes of threadgroup memory, beside %zu; that must be a "
                "multiple of %d, and all of it at most %d",
                pipeline->name, argument->name, bytes, total, MSL_THREADGROUP_LENGTH_MULTIPLE,
                MSL_MOST_THREADGROUP_BYTES);
            return false;
        }
        total += bytes;
        place_in_threadgroup(work, pipeline->regions[i], bytes, &end);
    }
    for (int region = MSL_MOST_ARGUMENTS; region < MSL_REGIONS; region++)
        if (pipeline->facts.array_bytes[region])
            place_in_threadgroup(work, region, pipeline->facts.array_bytes[region], &end);
    return true;
}

static uint64_t count_groups(const job *work) {
    return (uint64_t)work->groups[0] * work->groups[1] * work->groups[2];
}

// Every other dispatch starts from its last threadgroup.
static void run_groups(void *context, int64_t begin, int64_t end, int member) {
    job *work = context;
    for (uint64_t i = (uint64_t)begin; i < (uint64_t)end && !work->has_failed; i++)
        worker_run(workers[member], work, work->number % 2 ? i : count_groups(work) - 1 - i);
}

static bool gather_crew(text *log) {
    if (crew)
        return true;
    int size = machine_threads() < MOST_WORKERS ? machine_threads() : MOST_WORKERS;
    for (int i = 0; i < size; i++) {
        if (!workers[i])
            workers[i] = worker_new();
        if (!workers[i])
            return false;
    }
    assay_error error;
    if (team_new(size, &crew, &error) != ASSAY_OK)
        text_add(log, "%s", error.message);
    return crew;
}

bool msl_run(const msl_pipeline *pipeline, const msl_dispatch *dispatch, char **message) {
    text log = {0};
    job work = {.pipeline = pipeline,
                .patience_s = dispatch->patience_s > 0 ? dispatch->patience_s : DEFAULT_PATIENCE_S,
                .log = &log};
    pipeline_acquire(pipeline);
    bool is_good = measure_grid(&work, dispatch) && bind(&work, dispatch) && gather_crew(&log);
    if (is_good) {
        work.number = ++dispatch_count;
        team_for(crew, (int64_t)count_groups(&work), run_groups, &work);
    }
    pipeline_release();
    return hand_over(is_good && !work.has_failed, &log, message);
}
