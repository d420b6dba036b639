#include "backends/cpu/runs.h"

#include "formats/e4m3.h"
#include "formats/panels.h"

// For a run that is not whole blocks. Across them, each value costs a block.
static void gather_quantized(run self, float *values) {
    const format *storage = format_of(self.tensor->type);
    quantized_block block;
    value_range held = {-1, storage->block_values, self.tensor->span};
    for (int64_t i = 0; i < self.count; i++) {
        int64_t index = self.first + i * self.stride;
        int within = (int)(index % storage->block_values), group = within / storage->group_values;
        if (i == 0 || held.first != index - within) {
            held.first = index - within;
            storage->read_block(host_pointer(self.tensor->address), held, &block);
        }
        values[i] =
            (float)format_level(storage, block.integers[within]) * group_scale(&block, group) -
            group_minimum(&block, group);
    }
}

SPECIALISED void gather(assay_type type, run self, float *values) {
    const float *floats = host_pointer(self.tensor->address);
    const uint16_t *halves = host_pointer(self.tensor->address);
    const uint8_t *bytes = host_pointer(self.tensor->address);
    for (int64_t i = 0, index = self.first; i < self.count; i++, index += self.stride)
        values[i] = type == ASSAY_F32    ? floats[index]
                    : type == ASSAY_F16  ? f16_to_float(halves[index])
                    : type == ASSAY_BF16 ? bf16_to_float(halves[index])
                                         : e4m3_to_float(bytes[index]);
}

SPECIALISED void scatter(assay_type type, run self, const float *values) {
    float *floats = host_pointer(self.tensor->address);
    uint16_t *halves = host_pointer(self.tensor->address);
    uint8_t *bytes = host_pointer(self.tensor->address);
    for (int64_t i = 0, index = self.first; i < self.count; i++, index += self.stride) {
        if (type == ASSAY_F32)
            floats[index] = values[i];
        else if (type == ASSAY_F8_E4M3)
            bytes[index] = e4m3_from_float(values[i]);
        else
            halves[index] = (type == ASSAY_F16 ? f16_from_float : bf16_from_float)(values[i]);
    }
}

static value_range range_of(run self) {
    return (value_range){self.first, self.count, self.tensor->span};
}

void run_decode(run self, float *values) {
    if (self.tensor->packing) {
        panels_decode(self.tensor, host_pointer(self.tensor->address), self.first, self.count,
                      values);
        return;
    }
    assay_type type = self.tensor->type;
    const format *storage = format_of(type);
    if (self.stride == 1 && ((self.first | self.count) & (storage->block_values - 1)) == 0) {
        storage->decode(host_pointer(self.tensor->address), range_of(self), values);
        return;
    }
    switch (type) {
    case ASSAY_F32: gather(ASSAY_F32, self, values); break;
    case ASSAY_F16: gather(ASSAY_F16, self, values); break;
    case ASSAY_BF16: gather(ASSAY_BF16, self, values); break;
    case ASSAY_F8_E4M3: gather(ASSAY_F8_E4M3, self, values); break;
    default: gather_quantized(self, values);
    }
}

void run_write(run self, const float *values) {
    assay_type type = self.tensor->type;
    if (self.stride == 1) {
        if (values != run_floats_or(self, NULL))
            format_of(type)->encode(values, range_of(self), host_pointer(self.tensor->address));
        return;
    }
    switch (type) {
    case ASSAY_F32: scatter(ASSAY_F32, self, values); break;
    case ASSAY_F16: scatter(ASSAY_F16, self, values); break;
    case ASSAY_F8_E4M3: scatter(ASSAY_F8_E4M3, self, values); break;
    default: scatter(ASSAY_BF16, self, values);
    }
}
