#include "model/export/export.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "base/team.h"

enum { PART_VALUES = 1 << 22, MOST_THREADS = 64 };

typedef struct exporter {
    export_plan plan;
    export_visitor *visit;
    void *user;
    file_writer file;
    team *team;
    float *values; // twice the room for a part of a tensor, which is at least a row
    char *bytes;   // that part in its new type
    assay_error errors[MOST_THREADS];

    // The matrix that is being written.
    int matrix;
    assay_type stored, type;
    int64_t first_row;
    bool interleaves;
} exporter;

static assay_type type_of(const export_plan *plan, int index) {
    const model_source *source = &plan->source;
    const weight *weight = layout_weight(&source->layout, index);
    if (weight->rows == 0 || weight->is_never_rounded)
        return ASSAY_F32;
    return layout_converted_type(&source->layout, index, source->tensors[index].tensor->type,
                                 plan->type);
}

static bool interleaves(const model_source *source, int index) {
    return layout_weight(&source->layout, index)->is_rotated &&
           source->config.architecture->gguf_interleaves_rope && !source->config.interleaves_rope;
}

static assay_status write_part(exporter *self, const void *data, size_t bytes, assay_error *error) {
    TRY(file_writer_add(&self->file, data, bytes, error));
    self->plan.progress.written_bytes += (int64_t)bytes;
    return self->visit(&self->plan.progress, self->user, error);
}

// transformers rotates row i of a head with row i + head_dim / 2. GGUF's Llama has them side by
// side.
static int64_t row_before_interleaving(int64_t row, int64_t head_dim) {
    int64_t within = row % head_dim;
    return row - within + within / 2 + within % 2 * (head_dim / 2);
}

// Where a folder has the row, column or value that GGUF has at `place`: see shared_heads.
static int64_t place_before_tiling(const model_source *source, shared_heads heads, int64_t place) {
    if (heads.count == 0 || source->config.tiles_heads || place < heads.first)
        return place;
    int64_t head = (place - heads.first) / heads.size, sharing = heads.count / heads.key_heads;
    return place + (head % heads.key_heads * sharing + head / heads.key_heads - head) * heads.size;
}

static assay_status convert_row(exporter *self, int64_t index, assay_error *error) {
    const model_source *source = &self->plan.source;
    int64_t row = self->first_row + index;
    if (self->interleaves)
        row = row_before_interleaving(row, source->config.head_dim);
    shared_heads heads = layout_weight(&source->layout, self->matrix)->heads;
    if (!heads.are_columns)
        row = place_before_tiling(source, heads, row);
    bool moves_columns = heads.are_columns && !source->config.tiles_heads;
    size_t columns = (size_t)layout_weight(&source->layout, self->matrix)->columns;
    size_t row_bytes = assay_type_bytes(self->type, columns);
    float *values = self->values + 2 * (size_t)index * columns;

    char *to = self->bytes + (size_t)index * row_bytes;
    if (self->type == self->stored && !moves_columns) {
        memcpy(to, source_row(source, self->matrix, row, values + columns), row_bytes);
        return ASSAY_OK;
    }
    TRY(source_read_row(source, self->matrix, row, values, values + columns, error));
    float *moved = values + columns;
    for (int64_t i = 0; moves_columns && i < (int64_t)columns; i++)
        moved[i] = values[place_before_tiling(source, heads, i)];
    return layout_encode_row(self->type, moves_columns ? moved : values, columns, to, error);
}

static void convert_rows(void *context, int64_t begin, int64_t end, int member) {
    exporter *self = context;
    for (int64_t index = begin; index < end && self->errors[member].status == ASSAY_OK; index++)
        convert_row(self, index, &self->errors[member]);
}

static assay_status write_matrix(exporter *self, int index, assay_error *error) {
    const file_tensor *tensor = self->plan.source.tensors[index].tensor;
    const weight *matrix = layout_weight(&self->plan.source.layout, index);
    self->matrix = index;
    self->stored = tensor->type;
    self->type = type_of(&self->plan, index);
    self->interleaves = interleaves(&self->plan.source, index);
    int64_t rows = matrix->rows, columns = matrix->columns;
    int64_t part_rows = max_i64(PART_VALUES / columns, 1);
    for (self->first_row = 0; self->first_row < rows; self->first_row += part_rows) {
        int64_t count = min_i64(part_rows, rows - self->first_row);
        team_for(self->team, count, convert_rows, self);
        for (const assay_error *cause = self->errors; cause < self->errors + MOST_THREADS; cause++)
            if (cause->status != ASSAY_OK)
                return FAIL(error, cause->status, "tensor %s: %s", tensor->name, cause->message);
        source_evict(&self->plan.source, index);
        size_t bytes = assay_type_bytes(self->type, (size_t)(count * columns));
        TRY(write_part(self, self->bytes, bytes, error));
    }
    return ASSAY_OK;
}

static assay_status write_vector(exporter *self, int index, assay_error *error) {
    const weight *weight = layout_weight(&self->plan.source.layout, index);
    TRY(source_read_vector(&self->plan.source, index, self->values, error));
    bool is_reordered = interleaves(&self->plan.source, index);
    for (int64_t i = 0; i < weight->columns; i++) {
        int64_t from = is_reordered ? row_before_interleaving(i, self->plan.source.config.head_dim)
                                    : place_before_tiling(&self->plan.source, weight->heads, i);
        float value = self->values[from] * (weight->scales_queries ? self->plan.query_factor : 1);
        memcpy(self->bytes + (size_t)i * sizeof value, &value, sizeof value);
    }
    return write_part(self, self->bytes, (size_t)weight->columns * sizeof *self->values, error);
}

static assay_status write_tensors(exporter *self, assay_error *error) {
    const model_layout *layout = &self->plan.source.layout;
    for (int index = 0; index < layout->weight_count; index++) {
        const weight *weight = layout_weight(layout, index);
        if (!weight_is_stored(weight))
            continue;
        TRY(weight->rows ? write_matrix(self, index, error) : write_vector(self, index, error));
        size_t padding = -(size_t)self->plan.progress.written_bytes % GGUF_ALIGNMENT;
        TRY(write_part(self, (char[GGUF_ALIGNMENT]){0}, padding, error));
    }
    return ASSAY_OK;
}

// Returns the values in the longest row.
static int64_t list_tensors(export_plan *plan, gguf_header *header) {
    const model_layout *layout = &plan->source.layout;
    int64_t most_columns = 0;
    for (int index = 0; index < layout->weight_count; index++) {
        const weight *weight = layout_weight(layout, index);
        if (!weight_is_stored(weight))
            continue;
        assay_type type = type_of(plan, index);
        int64_t experts = weight->experts.count, shape[] = {experts, weight->rows, weight->columns};
        shape[weight->rows ? 1 : 2] /= max_i64(experts, 1);
        if (weight->taps) {
            shape[1] = weight->columns / weight->taps;
            shape[2] = weight->taps;
        }
        gguf_add_tensor(header, layout_weight_name(layout, index, true).string, type, shape);
        most_columns = max_i64(most_columns, weight->columns);
        if (weight->rows == 0)
            continue;
        assay_type stored = plan->source.tensors[index].tensor->type;
        plan->progress.matrices[type]++;
        plan->progress.rounded_twice += type != stored && assay_type_block(type) > 1 &&
                                        (assay_type_block(stored) > 1 || stored == ASSAY_F8_E4M3);
    }
    return most_columns;
}

// Does all that can fail before a file is made, and leaves the file's first bytes in `start`.
static assay_status prepare(exporter *self, const char *in, gguf_header *header, text *start,
                            assay_error *error) {
    TRY(source_open(in, &self->plan.source, error));
    source_check_tie(&self->plan.source);
    TRY(export_metadata(&self->plan, in, header, error));
    size_t part_bytes =
        sizeof(float) * (size_t)max_i64(list_tensors(&self->plan, header), PART_VALUES);
    TRY(gguf_header_finish(header, start, error));
    self->plan.progress.file_bytes = (int64_t)start->length + header->data_bytes;
    self->values = malloc(2 * part_bytes);
    self->bytes = malloc(part_bytes);
    if (!self->values || !self->bytes)
        return FAIL_NO_MEMORY(error);
    return team_new((int)min_i64(machine_threads(), MOST_THREADS), &self->team, error);
}

static assay_status write_file(exporter *self, const char *out, const text *start,
                               assay_error *error) {
    TRY(file_writer_open(out, &self->file, error));
    assay_status status = write_part(self, start->data, start->length, error);
    if (status == ASSAY_OK)
        status = write_tensors(self, error);
    return file_writer_close(&self->file, status, error);
}

assay_status export_model(const char *in, const char *out, assay_type type, export_visitor *visit,
                          void *user, assay_error *error) {
    if (type == ASSAY_F8_E4M3)
        return REFUSE(error, "GGUF has no f8_e4m3; give --quantize f8_e4m3 when you run the model");
    exporter self = {{.type = type}, visit, user};
    gguf_header header = {0};
    text start = {0};
    assay_status status = prepare(&self, in, &header, &start, error);
    gguf_header_free(&header);
    if (status == ASSAY_OK)
        status = write_file(&self, out, &start, error);
    text_free(&start);
    team_free(self.team);
    free(self.values);
    free(self.bytes);
    source_close(&self.plan.source);
    return status;
}
