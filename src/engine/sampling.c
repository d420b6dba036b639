#include "engine/sampling.h"

#include "base/hash.h"

sampling sampling_of(const assay_generation *generation) {
    return (sampling){.temperature = generation->temperature,
                      .top_p = generation->top_p,
                      .top_k = generation->top_k};
}

bool sampling_equals(sampling first, sampling second) {
    return first.temperature == second.temperature && first.top_p == second.top_p &&
           first.top_k == second.top_k;
}

float sampling_uniform_after(uint64_t seed, int64_t position) {
    return random_uniform(random_at(seed, (uint64_t)position));
}

void sampling_record(sampling self, const recorder *pass, assay_tensor logits,
                     assay_tensor uniforms, assay_tensor drawn) {
    record_op(pass, "sample",
              ASSAY_SAMPLE(.logits = logits, .uniform = uniforms, .token = drawn,
                           .temperature = self.temperature, .top_k = self.top_k,
                           .top_p = self.top_p));
}
