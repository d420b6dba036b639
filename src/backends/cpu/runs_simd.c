#include "backends/cpu/simd.h"

void run_decode_simd(run self, float *values) {
    assay_type type = self.tensor->type;
    int64_t done = 0;
    if (self.stride == 1 && (type == ASSAY_F16 || type == ASSAY_BF16)) {
        const uint16_t *halves = (const uint16_t *)host_pointer(self.tensor->address) + self.first;
        for (; type == ASSAY_F16 && done + LANES <= self.count; done += LANES)
            floats_store(values + done, load_f16(halves + done));
        for (; type == ASSAY_BF16 && done + LANES <= self.count; done += LANES)
            floats_store(values + done, load_bf16(halves + done));
    }
    if (self.stride == 1 && type == ASSAY_F8_E4M3) {
        const uint8_t *bytes = (const uint8_t *)host_pointer(self.tensor->address) + self.first;
        for (; done + LANES <= self.count; done += LANES)
            floats_store(values + done, load_e4m3(bytes + done));
    }
    if (done < self.count)
        run_decode(run_part(self, done, self.count - done), values + done);
}

void run_write_simd(run self, const float *values) {
    int64_t done = 0;
    if (self.stride == 1 && self.tensor->type == ASSAY_F16) {
        uint16_t *halves = (uint16_t *)host_pointer(self.tensor->address) + self.first;
        for (; done + LANES <= self.count; done += LANES)
            store_f16(halves + done, floats_load(values + done));
    }
    if (done < self.count)
        run_write(run_part(self, done, self.count - done), values + done);
}
