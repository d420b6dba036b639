// Loading a model: each matrix is read from the mapped file, converted if it must be, and packed.
// The file's pages are then given back, so the host never holds the weights twice.
#include "model/model.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/machine.h"
#include "base/sizes.h"
#include "base/team.h"
#include "model/load/scales.h"

// Each holds a matrix or two while it works.
enum { MOST_THREADS = 8 };

typedef struct loader {
    assay_model *model;
    model_source source;
    assay_model_options options;
    pthread_mutex_t progress_lock;
    int64_t loaded_bytes;
    atomic_int next; // weight to load
    int end;
    atomic_bool failed;
    assay_error error; // of the first thread to fail
} loader;

static const weight *weight_at(const loader *self, int index) {
    return layout_weight(&self->source.layout, index);
}

static assay_type type_of(const loader *self, int index) {
    if (weight_at(self, index)->rows == 0)
        return ASSAY_F32;
    assay_type stored = self->source.tensors[index].tensor->type;
    assay_type wanted =
        !self->options.quantize && stored == ASSAY_F8_E4M3 ? stored : self->options.quantize;
    if (!wanted || assay_type_block(stored) > 1)
        return stored;
    return layout_converted_type(&self->source.layout, index, stored, wanted);
}

static int64_t bytes_of(const loader *self, int index) {
    return (int64_t)assay_type_bytes(type_of(self, index),
                                     (size_t)weight_values(weight_at(self, index)));
}

static bool joins_previous(const loader *self, int index) {
    if (index == self->source.layout.weight_count)
        return false;
    if (weight_at(self, index)->join == JOIN_AS_MATRIX)
        index += weight_at(self, index)->matrix - index % MOST_WEIGHTS;
    return weight_at(self, index)->join != JOIN_NONE &&
           type_of(self, index) == type_of(self, index - 1);
}

// ---- Measuring ----

static void name_types(int64_t *bytes_by_type, int type_count, assay_model_info *info) {
    for (;;) {
        int most = 0;
        for (int type = 0; type < type_count; type++)
            most = bytes_by_type[type] > bytes_by_type[most] ? type : most;
        if (bytes_by_type[most] == 0)
            return;
        string_append(info->types, sizeof info->types, "%s%s", *info->types ? "+" : "",
                      assay_type_name((assay_type)most));
        bytes_by_type[most] = 0;
    }
}

// A prompt narrows to its last row before the last matrix of the last layer with state.
static int first_for_last_row(const loader *self) {
    int index = layout_first_weight(self->source.layout.last_with_state + 1) - 1;
    while (index > 0 && weight_at(self, index)->rows == 0)
        index--;
    return index;
}

static void measure(const loader *self) {
    assay_model *model = self->model;
    const model_config *config = &model->config;
    model->info = (assay_model_info){.architecture = config->architecture->name,
                                     .layers = config->blocks,
                                     .dim = config->dim,
                                     .vocab = config->vocab,
                                     .context = config->context,
                                     .sampling = self->source.sampling};
    model->last_row_parameters = weight_values(weight_at(self, WEIGHT_OUTPUT));
    int64_t bytes_by_type[64] = {0};
    int narrowed = first_for_last_row(self);
    for (int index = 0; index < model->layout.weight_count; index++) {
        const weight *weight = weight_at(self, index);
        if (!weight_is_used(weight))
            continue;
        int64_t bytes = bytes_of(self, index);
        model->info.parameters += weight_values(weight);
        model->info.weight_bytes += bytes;
        if (!weight->is_table || (index == WEIGHT_EMBEDDING && config->ties_output))
            model->token_bytes += weight_share_in_use(weight, bytes);
        if (weight->rows == 0)
            continue;
        bytes_by_type[type_of(self, index)] += bytes;
        model->is_quantized |= assay_type_block(type_of(self, index)) > 1;
        if (index >= max_i64(narrowed, MOST_WEIGHTS))
            model->last_row_parameters += weight_share_in_use(weight, weight_values(weight));
        else if (index >= MOST_WEIGHTS || index == WEIGHT_BLOCK_PROJECTION)
            model->every_row_parameters += weight_share_in_use(weight, weight_values(weight));
    }
    name_types(bytes_by_type, COUNT_OF(bytes_by_type), &model->info);
}

assay_status model_check_room(const assay_model *self, int64_t bytes, const char *purpose,
                              assay_error *error) {
    const assay_device_info *device = assay_device_describe(self->device);
    if (device->memory_is_unknown || (uint64_t)bytes <= device->memory_bytes)
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_MEMORY, "%s would take %s, and %s has %s", purpose,
                bytes_in_words((double)bytes).string, device->id,
                bytes_in_words((double)device->memory_bytes).string);
}

typedef struct load_needs {
    int64_t held;     // by the weights, once packed
    int64_t per_load; // of the host's memory, by each thread while it gathers a layer's matrices
} load_needs;

static load_needs measure_needs(const loader *self) {
    enum { PACKING_SHARE = 25 }; // blocks of 256 grow by up to 1 part in this
    load_needs needs = {0};
    int64_t joined = 0;
    for (int index = 0; index < self->source.layout.weight_count; index++) {
        if (!weight_is_used(weight_at(self, index)))
            continue;
        int64_t bytes = bytes_of(self, index);
        bool may_grow = assay_type_block(type_of(self, index)) == 256;
        needs.held += bytes + (may_grow ? bytes / PACKING_SHARE : 0);
        joined = bytes + (joins_previous(self, index) ? joined : 0);
        if (index >= MOST_WEIGHTS)
            needs.per_load = max_i64(needs.per_load, joined);
    }
    return needs;
}

// Refuses a model that does not fit in what is free, or says how many threads there is room for.
static assay_status plan_loading(const loader *self, int *threads, assay_error *error) {
    const assay_device_info *device = assay_device_describe(self->model->device);
    bool is_on_host = device->is_cpu || device->is_emulated;
    load_needs needs = measure_needs(self);
    int64_t least = needs.held + (is_on_host ? needs.per_load : 0);
    uint64_t room = assay_device_free_bytes(self->model->device);
    if ((uint64_t)least > room) {
        words total = {""};
        if (!device->memory_is_unknown)
            string_append(total.string, sizeof total.string, " of %s",
                          bytes_in_words((double)device->memory_bytes).string);
        return FAIL(error, ASSAY_ERROR_MEMORY,
                    "loading the weights would take %s, and %s has %s free%s",
                    bytes_in_words((double)least).string, device->id,
                    bytes_in_words((double)room).string, total.string);
    }
    int64_t on_host = is_on_host ? (int64_t)room - needs.held : machine_room_bytes();
    int64_t most =
        min_i64(device->is_cpu ? device->compute_units : machine_threads(), MOST_THREADS);
    *threads = (int)clamp_i64(on_host / max_i64(needs.per_load, 1), 1, most);
    return ASSAY_OK;
}

// ---- Loading ----

// The weights of experts get an axis for those.
static assay_status upload(const loader *self, int index, assay_tensor host, assay_error *error) {
    assay_tensor *result = &self->model->weights[index];
    int64_t length = host.shape[0], columns = host.shape[1];
    int64_t experts = weight_at(self, index)->experts.count;
    if (experts)
        memcpy(host.shape, (int64_t[]){experts, length / experts, columns}, 3 * sizeof(int64_t));
    if (columns)
        return assay_pack(self->model->device, &host, result, error);
    size_t bytes = (size_t)length * sizeof(float);
    *result = ASSAY_TENSOR(assay_buffer_new(self->model->device, bytes, error), ASSAY_F32,
                           host.shape[0], host.shape[1]);
    return result->buffer ? assay_buffer_write(result->buffer, 0, host.host, bytes, error)
                          : error->status;
}

// With gaps as source_read_matrix leaves them between rows.
static assay_status read_vector(const loader *self, int index, bool leaves_gaps, float *target,
                                assay_error *error) {
    const weight *vector = weight_at(self, index);
    float *values = calloc((size_t)vector->columns, sizeof *values);
    assay_status status =
        values ? source_read_vector(&self->source, index, values, error) : FAIL_NO_MEMORY(error);
    for (int64_t i = 0; i < vector->columns && status == ASSAY_OK; i++)
        target[leaves_gaps ? 2 * i - i % ASSAY_GATE_ROWS : i] =
            vector->divisor != 0 ? values[i] / (float)vector->divisor : values[i];
    free(values);
    return status;
}

static assay_status gather(const loader *self, int first, int end, assay_tensor host,
                           assay_error *error) {
    bool interleaves = weight_at(self, end - 1)->join == JOIN_INTERLEAVED;
    char *next = host.host;
    for (int index = first; index < end; index++) {
        TRY(host.shape[1]
                ? source_read_matrix(&self->source, index, host.type, interleaves, next, error)
                : read_vector(self, index, interleaves, (void *)next, error));
        next += interleaves ? assay_type_bytes(host.type,
                                               ASSAY_GATE_ROWS * (size_t)max_i64(host.shape[1], 1))
                            : (size_t)bytes_of(self, index);
    }
    return ASSAY_OK;
}

// malloc would keep the pages, in holes between the weights, and add a seventh to a small model.
static void free_to_system(char *memory, size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE), lead = -(uintptr_t)memory % page;
    if (memory && bytes >= lead + page)
        madvise(memory + lead, (bytes - lead) / page * page, MADV_DONTNEED);
    free(memory);
}

// Matrices that join may have stored different scales for their one input. Any that has none makes
// it dynamic.
static float scale_of_input(const loader *self, int first, int end) {
    float largest = 0;
    for (int index = first; index < end; index++) {
        const stored_scales *stored = self->source.tensors[index].scales;
        if (!stored || stored->of_input == 0)
            return 0;
        largest = fmaxf(largest, stored->of_input);
    }
    return largest;
}

// Each row gets scales of its own, so that matrices can join with no rounding. That of their input
// follows those.
static assay_status upload_scaled(const loader *self, int first, int end, assay_tensor host,
                                  scaled_target target, assay_error *error) {
    for (int index = first; index < end; index++) {
        TRY(scales_read_matrix(&self->source, index, target, error));
        target.first_row += target.leaves_gaps ? ASSAY_GATE_ROWS : weight_at(self, index)->rows;
    }
    TRY(upload(self, first, host, error));
    size_t count = (size_t)(target.rows * target.groups), bytes = (count + 1) * sizeof(float);
    target.scales[count] = scale_of_input(self, first, end);
    assay_buffer *buffer = assay_buffer_new(self->model->device, bytes, error);
    if (!buffer)
        return error->status;
    matrix_scales *result = &self->model->scaled.all[first];
    result->matrix = self->model->weights[first].buffer;
    result->of_weights =
        (assay_tensor){buffer, .shape = {target.rows, target.groups}, .strides = {1, target.rows}};
    if (target.scales[count] != 0)
        result->of_input = (assay_tensor){buffer, .offset = count * sizeof(float), .shape = {1}};
    return assay_buffer_write(buffer, 0, target.scales, bytes, error);
}

static assay_status load_scaled(const loader *self, int first, int end, assay_tensor host,
                                size_t bytes, assay_error *error) {
    scaled_target target = {.values = host.host = malloc(bytes),
                            .rows = host.shape[0],
                            .groups = 1,
                            .leaves_gaps = weight_at(self, end - 1)->join == JOIN_INTERLEAVED};
    for (int index = first; index < end; index++)
        if (self->source.tensors[index].scales)
            target.groups = max_i64(target.groups, self->source.tensors[index].scales->groups);
    target.scales = malloc((size_t)(target.rows * target.groups + 1) * sizeof(float));
    assay_status status = target.values && target.scales
                              ? upload_scaled(self, first, end, host, target, error)
                              : FAIL_NO_MEMORY(error);
    free_to_system(host.host, bytes);
    free(target.scales);
    return status;
}

// An op takes it as a parameter, for which 0 would mean 1.
static assay_status load_scale(const loader *self, int index, assay_error *error) {
    float *scale = &self->model->layout.layers[index / MOST_WEIGHTS - 1].scale;
    TRY(source_read_vector(&self->source, index, scale, error));
    if (*scale != 0 && isfinite(*scale))
        return ASSAY_OK;
    return FAIL(error, ASSAY_ERROR_FILE, "tensor %s is %g, which would leave nothing of the text",
                self->source.tensors[index].tensor->name, (double)*scale);
}

// Loads a tensor, along with those that join it.
static assay_status load(const loader *self, int first, assay_error *error) {
    if (first % MOST_WEIGHTS == SCALE_WEIGHT)
        return load_scale(self, first, error);
    assay_tensor host = {.type = type_of(self, first)};
    int64_t bytes = 0;
    int end = first;
    do {
        const weight *weight = weight_at(self, end);
        host.shape[0] += weight->rows ? weight->rows : weight->columns;
        host.shape[1] = weight->rows ? weight->columns : 0;
        bytes += bytes_of(self, end);
        end++;
    } while (joins_previous(self, end));

    if (host.type == ASSAY_F8_E4M3)
        return load_scaled(self, first, end, host, (size_t)bytes, error);
    const file_tensor *stored = self->source.tensors[first].tensor;
    if (host.shape[1] && end == first + 1 && host.type == stored->type &&
        source_is_in_one_piece(&self->source, first)) {
        host.host = (void *)stored->data;
        assay_status status = upload(self, first, host, error);
        tensor_file_evict(stored);
        return status;
    }
    host.host = malloc((size_t)bytes);
    assay_status status = host.host ? gather(self, first, end, host, error) : FAIL_NO_MEMORY(error);
    if (status == ASSAY_OK)
        status = upload(self, first, host, error);
    free_to_system(host.host, (size_t)bytes);
    return status;
}

// Of a weight, and those that join it.
static void report_loaded(loader *self, int index) {
    pthread_mutex_lock(&self->progress_lock);
    do
        self->loaded_bytes += bytes_of(self, index++);
    while (joins_previous(self, index));
    if (self->options.progress)
        self->options.progress((double)self->loaded_bytes / (double)self->model->info.weight_bytes,
                               self->options.user);
    pthread_mutex_unlock(&self->progress_lock);
}

static void load_some(void *context, int member) {
    (void)member;
    loader *self = context;
    for (int index; !self->failed && (index = self->next++) < self->end;) {
        if (!weight_is_used(weight_at(self, index)) || joins_previous(self, index))
            continue;
        assay_error error;
        if (load(self, index, &error) == ASSAY_OK)
            report_loaded(self, index);
        else if (!atomic_exchange(&self->failed, true))
            self->error = error;
    }
}

static void load_range(loader *self, team *team, int begin, int end) {
    self->next = begin;
    self->end = end;
    team_run(team, load_some, self);
}

static assay_status open_scales(const loader *self, assay_error *error) {
    assay_model *model = self->model;
    int64_t longest = 0;
    for (int index = 0; index < model->layout.weight_count; index++)
        if (weight_is_used(weight_at(self, index)) && type_of(self, index) == ASSAY_F8_E4M3)
            longest = max_i64(longest, weight_at(self, index)->columns);
    if (longest == 0 && self->options.activations == ASSAY_ACTIVATIONS_F8_E4M3)
        return REFUSE(error,
                      "activations=f8_e4m3 needs matrices of f8_e4m3, and this model has none; "
                      "leave it out, or quantize the model to f8_e4m3");
    if (longest == 0)
        return ASSAY_OK;
    scaled_matrices *scaled = &model->scaled;
    if (!(scaled->all = calloc((size_t)model->layout.weight_count, sizeof *scaled->all)))
        return FAIL_NO_MEMORY(error);
    scaled->count = model->layout.weight_count;
    scaled->quantizes_inputs = self->options.activations == ASSAY_ACTIVATIONS_AUTO
                                   ? assay_device_describe(model->device)->multiplies_f8 &&
                                         !model->config.keeps_activations
                                   : self->options.activations == ASSAY_ACTIVATIONS_F8_E4M3;
    scaled->quantized_columns = scaled->quantizes_inputs ? scaled_columns_for(longest) : 0;
    return ASSAY_OK;
}

static assay_status load_all(loader *self, const char *path, assay_error *error) {
    assay_model *model = self->model;
    TRY(source_open(path, &self->source, error));
    source_check_tie(&self->source);
    model->config = self->source.config;
    TRY(layout_open(&model->layout, &model->config, error));
    measure(self);
    int threads = 1;
    TRY(error_context(error, plan_loading(self, &threads, error), "%s", path));
    model->weights = calloc((size_t)model->layout.weight_count, sizeof *model->weights);
    if (!model->weights)
        return FAIL_NO_MEMORY(error);
    TRY(error_context(error, open_scales(self, error), "%s", path));
    team *team;
    TRY(team_new(threads, &team, error));
    // The largest matrices come first. While they are in memory twice, the layers must not be.
    int first = assay_device_describe(model->device)->is_cpu ? MOST_WEIGHTS : 0;
    load_range(self, team, 0, first);
    load_range(self, team, first, model->layout.weight_count);
    team_free(team);
    if (self->failed && self->error.status == ASSAY_ERROR_MEMORY) // which WebGPU cannot foresee
        return FAIL(error, ASSAY_ERROR_MEMORY, "%s: the weights take %s, and only %s fitted: %s",
                    path, bytes_in_words((double)model->info.weight_bytes).string,
                    bytes_in_words((double)self->loaded_bytes).string, self->error.message);
    return self->failed ? FAIL(error, self->error.status, "%s: %s", path, self->error.message)
                        : ASSAY_OK;
}

static assay_status open_model(assay_device *device, const char *path,
                               const assay_model_options *given, assay_model *self,
                               assay_error *error) {
    assay_model_options options = {0};
    atomic_init(&self->holders, 1);
    if (!device || !path)
        return REFUSE(error, "the model's %s is NULL", device ? "path" : "device");
    if (given) {
        TRY(CHECK_STRUCT_SIZE(assay_model_options, given->size, error));
        options = *given;
    }
    const char *type = assay_type_name(options.quantize);
    TRY(layout_find_type(type ? type : "?", &options.quantize, error));
    if ((unsigned)options.activations > ASSAY_ACTIVATIONS_FLOAT)
        return REFUSE(error, "activations = %d is not an assay_activations",
                      (int)options.activations);
    self->device = device;
    loader loader = {.model = self, .options = options, .progress_lock = PTHREAD_MUTEX_INITIALIZER};
    assay_status status = load_all(&loader, path, error);
    source_close(&loader.source);
    return status;
}

assay_model *assay_model_open(assay_device *device, const char *path,
                              const assay_model_options *options, assay_error *error) {
    assay_model *self = calloc(1, sizeof *self);
    if ((self ? open_model(device, path, options, self, error) : FAIL_NO_MEMORY(error)) == ASSAY_OK)
        return self;
    assay_model_close(self);
    return NULL;
}

assay_model *model_retain(const assay_model *self) {
    assay_model *held = (assay_model *)self;
    atomic_fetch_add(&held->holders, 1);
    return held;
}

void assay_model_close(assay_model *model) {
    if (!model || atomic_fetch_sub(&model->holders, 1) > 1)
        return;
    for (int index = 0; model->weights && index < model->layout.weight_count; index++)
        assay_buffer_free(model->weights[index].buffer);
    for (int index = 0; index < model->scaled.count; index++)
        assay_buffer_free(model->scaled.all[index].of_weights.buffer);
    free(model->scaled.all);
    free(model->weights);
    layout_close(&model->layout);
    free(model);
}

const assay_model_info *assay_model_describe(const assay_model *model) {
    return model ? &model->info : NULL;
}
