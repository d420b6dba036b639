// One channel of a causal convolution, a row at a time.
#pragma once

#include "common/activations.cuh"
#include "delta_net/sequences.cuh"

struct channel_taps {
    float weights[TAPS], history[TAPS - 1]; // oldest first

    template <class matrix>
    void load_weights(const matrix &from, i64 channel) {
        UNROLL
        for (int tap = 0; tap < TAPS; tap += 4) {
            const floats<4> four = from.row(0, channel).template load<4>(tap, TAPS);
            UNROLL
            for (int i = 0; i < 4; i++)
                if (tap + i < TAPS)
                    weights[tap + i] = four[i];
        }
    }

    template <class pool>
    void load_history(const pool &state, int slot, i64 channel) {
        UNROLL
        for (int i = 0; i < TAPS - 1; i++)
            history[i] = slot == NO_SLOT ? 0 : state.row(slot, i)[channel];
    }

    template <class pool>
    void keep_history(const pool &state, int slot, i64 channel) const {
        UNROLL
        for (int i = 0; i < TAPS - 1; i++)
            if (slot != NO_SLOT)
                state.row(slot, i).set(channel, history[i]);
    }

    void take(float x) {
        UNROLL
        for (int i = 0; i < TAPS - 1; i++)
            history[i] = i + 2 < TAPS ? history[min(i + 1, TAPS - 2)] : x;
    }

    float advance(float x) {
        float sum = 0;
        UNROLL
        for (int tap = 0; tap < TAPS - 1; tap++)
            sum = fmaf(weights[tap], history[tap], sum);
        take(x);
        return silu_of(fmaf(weights[TAPS - 1], x, sum));
    }
};
