// The gated delta rule in float64, and how far float32 may stray from it.
//
// Each column s of a state has a recurrence of its own: s = α (1 − β k kᵀ) s + β v k. With k no
// longer than 1, that shrinks any error by α at least. So the length of a column's error is bounded
// by sums over the rows so far, which fade as the state does:
//
//   sensitivity  of roundings that are independent, so that their squares add up. Each is a share
//                of the column's length. That is taken as the longest that it has been, faded too:
//                a form that works in chunks goes on rounding what a later key has erased
//   magnitude    of errors that may be alike in every row, and so add up as they are: those of α,
//   of
//                β and of the convolution, each by how much its function amplifies a rounding
//
// A result's error is at most |q| times that. `spread` has q's largest value in place of its
// length, which holds where the errors point nowhere in particular.
#include <stdlib.h>

#include "ops/delta_net.h"
#include "ops/problem.h"
#include "ops/rows.h"

// As a share of a rounding: what an exponential or a product loses if it is flushed to 0.
#define FLUSHED 0x1p-88

typedef struct column {
    double longest, square_errors, alike_errors;
    double values[DELTA_MOST_DIM];
} column;

typedef struct head_scan {
    const problem *problem;
    const float *const *inputs;
    int64_t head;
    delta_channels channels;
    sequence_span span;
    column columns[];
} head_scan;

// q or k, divided by its length.
typedef struct direction {
    double values[DELTA_MOST_DIM];
    double length, largest;
    double conv_magnitude; // the length of its values' magnitudes; 0 without a convolution
} direction;

// α or β.
typedef struct factor {
    double value, magnitude;
} factor;

static expected channel_at(const head_scan *self, int64_t row, int64_t channel) {
    if (self->inputs[CONV_WEIGHT])
        return conv_reference_at(self->problem, self->inputs, self->span, row, channel);
    return (expected){self->inputs[DELTA_QKV][row * self->problem->axes[CONV_CHANNELS] + channel]};
}

static direction direction_at(const head_scan *self, int64_t row, int64_t first, double scale) {
    int64_t dim = self->problem->axes[DELTA_KEY_DIM];
    direction result = {0};
    double squares = 0, magnitudes = 0;
    for (int64_t i = 0; i < dim; i++) {
        expected next = channel_at(self, row, first + i);
        result.values[i] = next.value;
        squares += next.value * next.value;
        magnitudes += next.magnitude * next.magnitude;
    }
    scale /= sqrt(squares + DELTA_L2_EPS);
    for (int64_t i = 0; i < dim; i++) {
        result.values[i] *= scale;
        result.largest = fmax(result.largest, fabs(result.values[i]));
    }
    result.length = sqrt(squares) * scale;
    result.conv_magnitude = sqrt(magnitudes) * scale;
    return result;
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

static double gate_at(const head_scan *self, int operand, int64_t row) {
    return self->inputs[operand][row * self->problem->axes[DELTA_HEADS] + self->head];
}

static factor decay_at(const head_scan *self, int64_t row) {
    double x = gate_at(self, DELTA_ALPHA, row) + self->inputs[DELTA_DECAY_BIAS][self->head];
    double scale = self->inputs[DELTA_DECAY_SCALE][self->head];
    double exponent = scale * (fmax(x, 0) + log1p(exp(-fabs(x)))), decay = exp(exponent);
    return (factor){decay, decay * (1 + fabs(exponent) + fabs(scale * x) * sigmoid(x)) + FLUSHED};
}

static factor rate_at(const head_scan *self, int64_t row) {
    double x = gate_at(self, DELTA_BETA, row), rate = sigmoid(x);
    return (factor){rate, rate * (1 + fabs(x) * (1 - rate)) + FLUSHED};
}

static double dot(const double *a, const double *b, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

static void start(head_scan *self) {
    const int64_t *axes = self->problem->axes;
    int64_t dim = axes[DELTA_KEY_DIM], width = axes[DELTA_VALUE_DIM], slot = self->span.read_slot;
    for (int64_t j = 0; j < width; j++) {
        column *own = &self->columns[j];
        *own = (column){0};
        for (int64_t i = 0; i < dim && slot != NO_SLOT; i++)
            own->values[i] =
                self->inputs[DELTA_STATE]
                            [((slot * axes[DELTA_HEADS] + self->head) * dim + i) * width + j];
        own->longest = sqrt(dot(own->values, own->values, dim));
    }
}

static void advance(head_scan *self, int64_t row) {
    int64_t dim = self->problem->axes[DELTA_KEY_DIM];
    direction k = direction_at(self, row, self->channels.k, 1);
    factor decay = decay_at(self, row), rate = rate_at(self, row);
    for (int64_t j = 0; j < self->problem->axes[DELTA_VALUE_DIM]; j++) {
        column *own = &self->columns[j];
        expected v = channel_at(self, row, self->channels.v + j);
        double delta = rate.value * (v.value - decay.value * dot(k.values, own->values, dim));
        for (int64_t i = 0; i < dim; i++)
            own->values[i] = decay.value * own->values[i] + delta * k.values[i];

        double kept = decay.value * own->longest, miss = fabs(v.value) + kept * k.length;
        double rounded = kept + rate.value * k.length * fabs(v.value) + FLUSHED;
        double of_conv = 2 * k.conv_magnitude * (miss + kept) + k.length * v.magnitude;
        own->square_errors = decay.value * decay.value * own->square_errors + rounded * rounded;
        own->alike_errors = decay.value * own->alike_errors + decay.magnitude * own->longest +
                            rate.magnitude * k.length * miss + rate.value * of_conv;
        own->longest = fmax(kept, sqrt(dot(own->values, own->values, dim)));
    }
}

static void keep(const head_scan *self, int64_t slot, expected *state) {
    const int64_t *axes = self->problem->axes;
    int64_t dim = axes[DELTA_KEY_DIM], width = axes[DELTA_VALUE_DIM];
    for (int64_t j = 0; j < width && slot != NO_SLOT; j++) {
        const column *own = &self->columns[j];
        double errors = sqrt(own->square_errors);
        for (int64_t i = 0; i < dim; i++)
            state[((slot * axes[DELTA_HEADS] + self->head) * dim + i) * width + j] = (expected){
                .value = own->values[i],
                .magnitude = own->alike_errors,
                .spread =
                    errors * fmin(1, 3 / sqrt((double)dim)), // as q's largest value usually is
                .sensitivity = errors,
            };
    }
}

// An error in one value moves it, and through the mean square every other one too. The norm's and
// the gate's own roundings are counted in units of delta_bound's for a magnitude.
static void normalise(const head_scan *self, int64_t row, expected *results) {
    const problem *problem = self->problem;
    int64_t width = problem->axes[DELTA_VALUE_DIM];
    const float *weight = self->inputs[DELTA_NORM_WEIGHT];
    const float *gate =
        self->inputs[DELTA_GATE] + (row * problem->axes[DELTA_HEADS] + self->head) * width;
    expected mean = {0};
    for (const expected *next = results; next < results + width; next++) {
        double share = fabs(next->value) / (double)width;
        mean.value += share * fabs(next->value);
        mean.magnitude += share * next->magnitude;
        mean.spread += share * next->spread;
        mean.sensitivity += share * next->sensitivity;
    }
    double mean_square = mean.value + problem->parameters[DELTA_NORM_EPS];
    double own = gated_norm_error(width, (arithmetic){0}) / (12 * F32_ROUNDOFF);
    for (int64_t j = 0; j < width; j++) {
        expected *next = &results[j];
        double scale = (weight ? weight[j] : 1) / sqrt(mean_square);
        double gain = scale * exact_activation(ASSAY_ACTIVATION_SILU, gate[j]);
        double pull = fabs(next->value) / mean_square;
        *next = (expected){
            .value = next->value * gain,
            .magnitude = fabs(gain) * (next->magnitude + pull * mean.magnitude) +
                         own * fabs(next->value * scale * gate[j]),
            .spread = fabs(gain) * (next->spread + pull * mean.spread),
            .sensitivity = fabs(gain) * (next->sensitivity + pull * mean.sensitivity),
        };
    }
}

static void read_out(const head_scan *self, int64_t row, expected *results) {
    int64_t dim = self->problem->axes[DELTA_KEY_DIM];
    direction q = direction_at(self, row, self->channels.q, 1 / sqrt((double)dim));
    for (int64_t j = 0; j < self->problem->axes[DELTA_VALUE_DIM]; j++) {
        const column *own = &self->columns[j];
        double errors = sqrt(own->square_errors + own->longest * own->longest);
        results[j] = (expected){
            .value = dot(q.values, own->values, dim),
            .magnitude = q.length * own->alike_errors + 2 * q.conv_magnitude * own->longest,
            .spread = q.largest * errors,
            .sensitivity = q.length * errors + FLUSHED,
        };
    }
    if (self->inputs[DELTA_GATE])
        normalise(self, row, results);
}

static void scan_sequence(head_scan *self, int output, int64_t sequence, expected *results) {
    const problem *problem = self->problem;
    int64_t heads = problem->axes[DELTA_HEADS], width = problem->axes[DELTA_VALUE_DIM];
    index_reader indices = indices_among(problem, self->inputs);
    sequence_span span = self->span = recurrent_span(&indices, sequence);
    start(self);
    for (int64_t row = span.first; row < span.end; row++) {
        advance(self, row);
        if (output == DELTA_OUT)
            read_out(self, row, results + (row * heads + self->head) * width);
        else
            keep(self, recurrent_row_slot(&indices, row, &span.was_clamped), results);
    }
    if (output == DELTA_STATE)
        keep(self, span.write_slot, results);
    else
        for (int64_t row = span.end; row < recurrent_padded_end(problem, sequence, span); row++)
            for (int64_t j = 0; j < width; j++)
                results[(row * heads + self->head) * width + j] = (expected){0};
}

bool delta_reference_scan(const problem *problem, op_inputs inputs, int output, int64_t head,
                          expected *results) {
    const int64_t *axes = problem->axes;
    int64_t heads = axes[DELTA_HEADS], values = axes[DELTA_KEY_DIM] * axes[DELTA_VALUE_DIM];
    if (output == CONV_STATE) {
        conv_reference_state(problem, inputs, axes[CONV_CHANNELS] * head / heads,
                             axes[CONV_CHANNELS] * (head + 1) / heads, results);
        return true;
    }
    for (int64_t slot = 0; output == DELTA_STATE && slot < axes[RECURRENT_SLOTS]; slot++)
        for (int64_t i = (slot * heads + head) * values; i < (slot * heads + head + 1) * values;
             i++)
            results[i] = (expected){inputs[DELTA_STATE][i]};
    head_scan *self = malloc(sizeof *self + (size_t)axes[DELTA_VALUE_DIM] * sizeof(column));
    if (!self)
        return false;
    *self = (head_scan){.problem = problem,
                        .inputs = inputs,
                        .head = head,
                        .channels = delta_channels_of(problem, head)};
    for (int64_t sequence = 0; sequence < axes[RECURRENT_SEQUENCES]; sequence++)
        scan_sequence(self, output, sequence, results);
    free(self);
    return true;
}

// In a row, the sums over key_dim are k's length and kᵀS. A variant that rounds does so to k, which
// is in three products, and to the state, the misses and the chunk's triangle: six in all. Only
// normal inputs are known to leave errors that point nowhere in particular.
error_bound delta_bound(const problem *problem, arithmetic declared) {
    double summing = 1.5 * summing_error((double)problem->axes[DELTA_KEY_DIM], declared);
    double alike = conv_error(problem, declared), rounding = rounding_error(declared);
    error_bound bound = {.worst = {.magnitude = alike, .sensitivity = summing + 6 * rounding}};
    if (declared.pattern == PATTERN_NORMAL)
        bound.typical = (error_terms){.magnitude = alike, .spread = summing + rounding};
    return bound;
}
