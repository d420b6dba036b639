#include <math.h>
#include <string.h>

#include "model/config.h"

double yarn_gain(double factor, double weight) {
    return factor > 1 ? 1 + 0.1 * weight * log(factor) : 1;
}

// Both Llama 3.1 and YaRN slow the frequencies that made few turns in the original context. The
// fast ones stay as they are, and those between are blended.
static float blend(const rope_config *rope, double kept) {
    kept = fmin(fmax(kept, 0), 1);
    return (float)(1 / (kept + (1 - kept) / rope->factor));
}

static void llama3_factors(const model_config *config, float *factors) {
    const rope_config *rope = &config->rope;
    for (int64_t pair = 0; pair < config->rotary_dim / 2; pair++) {
        double frequency = pow(rope->base, -2.0 * (double)pair / (double)config->rotary_dim);
        double turns = rope->original_context * frequency / (2 * M_PI);
        factors[pair] = blend(rope, (turns - rope->low_frequency_factor) /
                                        (rope->high_frequency_factor - rope->low_frequency_factor));
    }
}

static double pair_that_turns(const model_config *config, double turns) {
    return (double)config->rotary_dim * log(config->rope.original_context / (turns * 2 * M_PI)) /
           (2 * log(config->rope.base));
}

static void yarn_factors(const model_config *config, float *factors) {
    const rope_config *rope = &config->rope;
    double first = pair_that_turns(config, rope->beta_fast);
    double last = pair_that_turns(config, rope->beta_slow);
    first = fmax(rope->truncates ? floor(first) : first, 0);
    last = fmin(rope->truncates ? ceil(last) : last, (double)config->rotary_dim - 1);
    double width = last == first ? 0.001 : last - first;
    for (int64_t pair = 0; pair < config->rotary_dim / 2; pair++)
        factors[pair] = blend(rope, 1 - ((double)pair - first) / width);
}

// Over a billion positions, a pair that is slowed so much turns by less than 10^-20.
static void proportional_factors(const model_config *config, float *factors) {
    int64_t turning = (int64_t)(config->rope.turning_share * (double)config->rotary_dim) / 2;
    for (int64_t pair = 0; pair < config->rotary_dim / 2; pair++)
        factors[pair] = pair < turning ? (float)config->rope.factor : 1e30F;
}

static void short_factors(const model_config *config, float *factors) {
    memcpy(factors, config->short_factors, (size_t)config->rotary_dim / 2 * sizeof *factors);
}

static void long_factors(const model_config *config, float *factors) {
    memcpy(factors, config->long_factors, (size_t)config->rotary_dim / 2 * sizeof *factors);
}

void rope_describe_factors(const model_config *config, weight *usual, weight *for_long_texts) {
    int64_t pairs = config->rotary_dim / 2;
    if (config->rope.scaling == ROPE_LLAMA3)
        *usual = (weight){"rope_freqs.weight", .columns = pairs, .compute = llama3_factors};
    if (config->rope.scaling == ROPE_PROPORTIONAL)
        *usual = (weight){"rope_freqs.weight", .columns = pairs,
                          .compute = config->rope.turning_share > 0 ? proportional_factors : NULL};
    if (config->rope.scaling == ROPE_YARN)
        *usual = (weight){"(YaRN's factors)", .columns = pairs, .is_never_stored = true,
                          .compute = yarn_factors};
    if (config->rope.scaling != ROPE_LONG)
        return;
    bool is_listed = config->short_factors[0] != 0; // by config.json
    *usual = (weight){"rope_factors_short.weight", .columns = pairs,
                      .compute = is_listed ? short_factors : NULL};
    *for_long_texts = (weight){"rope_factors_long.weight", .columns = pairs,
                               .compute = is_listed ? long_factors : NULL};
}
