#include "backends/cpu/avx2.h"

void run_decode_avx2(run self, float *values) {
    assay_type type = self.tensor->type;
    int64_t done = 0;
    if (self.stride == 1 && (type == ASSAY_F16 || type == ASSAY_BF16)) {
        const uint16_t *halves = (const uint16_t *)host_pointer(self.tensor->address) + self.first;
        for (; type == ASSAY_F16 && done + LANES <= self.count; done += LANES)
            _mm256_storeu_ps(values + done, load_f16(halves + done));
        for (; type == ASSAY_BF16 && done + LANES <= self.count; done += LANES)
            _mm256_storeu_ps(values + done, load_bf16(halves + done));
    }
    if (done < self.count)
        run_decode(run_part(self, done, self.count - done), values + done);
}

void run_write_avx2(run self, const float *values) {
    int64_t done = 0;
    if (self.stride == 1 && self.tensor->type == ASSAY_F16) {
        uint16_t *halves = (uint16_t *)host_pointer(self.tensor->address) + self.first;
        for (; done + LANES <= self.count; done += LANES)
            _mm_storeu_si128(
                (void *)(halves + done),
                _mm256_cvtps_ph(_mm256_loadu_ps(values + done), _MM_FROUND_TO_NEAREST_INT));
    }
    if (done < self.count)
        run_write(run_part(self, done, self.count - done), values + done);
}
