// What a stage of a resident kernel is given. Each kind of stage is compiled in a namespace of its
// own, with the defines of the launch that it stands for, and has three functions:
//
//     void fetch(const stage &, const block_place &, fetcher &)         for the fetching warps
//     void run(const stage &, block_state &)                            for the computing warps
//     void conclude(const stage &, block_state &)                       for the finishing warps
//
// Its work must come out the same for any number of blocks, and it may wait only for what an
// earlier stage sends, or for what every block sends before it waits in this one.
#pragma once

#include "resident/mail.cuh"
#include "resident/weight_stream.cuh"

// These four are as in chain.h.

enum origin : u32 { FROM_MEMORY, FROM_MAIL, FROM_ROW };

struct inlet {
    origin from;
    u32 offset;
};

constexpr u32 NO_MAIL = 0xffffffff;

struct outlet {
    u32 mail;
    u32 kept_begin, kept_end; // the values that also go to the op's own tensor
};

// The arguments of its launch follow it, and then those of its helper.
struct alignas(16) stage {
    u8 kind, running_kind; // the latter is a kind whose `run` does for this one
    u16 first_block;
    u16 helper_offset, number; // the latter is whatever else its kind needs
    u32 scratch, passed;       // where its blocks hand each other values: see stages.h
    inlet inlets[5];
    outlet outlets[2];
};

template <class T>
T next_argument(const char *&at) {
    const T value = *(const T *)at;
    at += ceil_div(sizeof(T), 8) * 8;
    return value;
}

template <auto FUNCTION, class result, class... parameters>
result call_with(result (*)(parameters...), const char *at) {
    struct in_order { // braces fix the order in which the arguments are read
        result value;
        in_order(parameters... given) : value(FUNCTION(given...)) {}
    };
    return in_order{next_argument<parameters>(at)...}.value;
}

// Calls a function that has the parameters of a launch, with that launch's arguments.
template <auto FUNCTION>
auto with_arguments(const stage &self, u32 offset = sizeof(stage)) {
    return call_with<FUNCTION>(FUNCTION, (const char *)&self + offset);
}

// Keeps the compiler from putting off the work of finding a value until it is used, which would be
// after a wait.
template <class T>
void settle(T &value) {
    if constexpr (sizeof value == 8)
        asm volatile("" : "+l"(value));
    else if constexpr (is_same<T, float>)
        asm volatile("" : "+f"(value));
    else
        asm volatile("" : "+r"(value));
}

// Where one value goes. Those that are NULL do not get it.
template <class T>
struct recipients {
    float *mail, *next_mail;
    typename T::stored *tensor;

    void deliver(float value) const {
        if (mail)
            send(mail, T::widen(T::narrow(value)));
        if (mail)
            reset_mail(next_mail);
        if (tensor)
            *tensor = T::narrow(value);
    }
};

struct block_place {
    int rank, blocks;
    float *mail; // this launch's half

    // NULL if the op's own tensor has the values.
    const float *find(inlet in) const {
        return in.from == FROM_MEMORY
                   ? nullptr
                   : (in.from == FROM_MAIL ? mail : block_shared->row) + in.offset;
    }

    // Item i of a stage goes to the block i places after its first, so the stages that are too
    // small for all blocks fall on different ones. Returns the first of this block's.
    int first_item(const stage &self, int earlier_items = 0) const {
        int item = rank - self.first_block - earlier_items;
        while (item < 0)
            item += blocks;
        return item;
    }
};

struct block_state : block_place {
    float *next_mail; // the other half
    float *scratch;   // mail that its reader resets
    ring_reader ring;
    u32 rounds = 0;

    // `index` counts from the start of the whole result, and `column` along `row`.
    template <class T, bool ALIGNED>
    recipients<T> recipients_of(outlet to, u32 index, const tensor_row<T, ALIGNED> &row,
                                u32 column) const {
        return {to.mail != NO_MAIL ? mail + to.mail + index : nullptr, next_mail + to.mail + index,
                index >= to.kept_begin && index < to.kept_end ? row.address(column) : nullptr};
    }

    template <class T, bool ALIGNED>
    void deliver(outlet to, u32 index, float value, const tensor_row<T, ALIGNED> &row,
                 u32 column) const {
        recipients_of(to, index, row, column).deliver(value);
    }

    template <class T, bool ALIGNED>
    void deliver(outlet to, u32 index, floats<4> run, const tensor_row<T, ALIGNED> &row,
                 u32 column) const {
        if (to.mail != NO_MAIL) {
            UNROLL
            for (int i = 0; i < 4; i++)
                run[i] = T::widen(T::narrow(run[i]));
            send(mail + to.mail + index, run);
            reset_mail<4>(next_mail + to.mail + index);
        }
        if (to.kept_end == 0)
            return;
        UNROLL
        for (int i = 0; i < 4; i++)
            if (index + i >= to.kept_begin && index + i < to.kept_end)
                row.set(column + i, run[i]);
    }
};

// For a `run` that several kinds share: these call `take_input` and `end_input` of the stage's own.
inline void take_input_of(const stage &self, block_state &state);
inline void end_input_of(const stage &self, block_state &state);

// Runs of 4 values of an input, from `sent` if that is not NULL; zeros from `length` on.
template <int COUNT, class row, class locator>
void receive(floats<4> (&runs)[COUNT], const float *sent, const row &in_memory, locator column_of,
             int length) {
    const float *from = sent;
    if constexpr (is_same<row, tensor_row<f32, true>>) {
        from = sent ? sent : in_memory.address(0); // by the same instructions
    } else if (!sent) {
        UNROLL
        for (int i = 0; i < COUNT; i++)
            runs[i] = in_memory.template load<4>(column_of(i), length);
        return;
    }
    bool is_missing[COUNT];
    UNROLL
    for (int i = 0; i < COUNT; i++) {
        runs[i] = {};
        is_missing[i] = column_of(i) < length;
    }
#pragma unroll 1
    for (patience left;; left.spend()) {
        UNROLL
        for (int i = 0; i < COUNT; i++)
            if (is_missing[i])
                runs[i] = peek_run(from + u32(column_of(i)));
        bool any = false;
        UNROLL
        for (int i = 0; i < COUNT; i++)
            any |= is_missing[i] = is_unsent(runs[i]);
        if (!__any_sync(ALL_LANES, any && sent))
            return;
    }
}

// The same for single values.
template <int COUNT, class row, class locator>
void receive_each(float (&values)[COUNT], const float *sent, const row &in_memory,
                  locator column_of, int length, float beyond = 0) {
    UNROLL
    for (int i = 0; i < COUNT; i++)
        values[i] = column_of(i) >= length ? beyond
                    : sent                 ? peek(sent + column_of(i))
                                           : in_memory[column_of(i)];
    if (sent)
        await(values, [&](int i) { return sent + column_of(i); });
}

// Where the computing warps leave an item's sums for the finishing ones.
template <class results_type>
results_type &next_results(block_state &state) {
    static_assert(sizeof(results_type) <= RESULT_BYTES);
    return *(results_type *)block_shared->results[state.rounds++ % 2];
}

// Keeps a replicated result, in the type T. A barrier must have followed the stage's reads, since
// it may have read the row.
template <class T, int COUNT, class locator>
void keep_row(floats<4> (&runs)[COUNT], locator column_of, int length) {
    UNROLL
    for (int i = 0; i < COUNT; i++) {
        UNROLL
        for (int j = 0; j < 4; j++)
            runs[i][j] = sendable(T::widen(T::narrow(runs[i][j])));
        if (column_of(i) < length)
            *(floats<4> *)&block_shared->row[column_of(i)] = runs[i];
    }
    wait_for_computing_warps();
}

// As the stage's first outlet, by the block of its first item.
template <class T, bool ALIGNED>
void deliver_row(const stage &self, const block_state &state, const tensor_row<T, ALIGNED> &out,
                 int length) {
    const outlet to = self.outlets[0];
    if (state.first_item(self) > 0 || (to.mail == NO_MAIL && to.kept_end == 0))
        return;
#pragma unroll 1
    for (int column = 4 * threadIdx.x; column < length; column += 4 * COMPUTING_THREADS)
        state.deliver(to, column, *(floats<4> *)&block_shared->row[column], out, column);
}

// What sum_over<LANES> gives in a block of that many threads, of which each computing one plays
// ROLES. Any lanes beyond those must have zeros.
template <int ROLES, int LANES = COMPUTING_THREADS>
float sum_over_block(const floats<ROLES> &own, float *of_warp) {
    constexpr int WARPS = ceil_div(LANES, WARP);
    UNROLL
    for (int role = 0; role < ROLES; role++) {
        const float sum = sum_over<WARP>(own[role]);
        if (threadIdx.x % WARP == 0)
            of_warp[role * COMPUTING_WARPS + threadIdx.x / WARP] = sum;
    }
    wait_for_computing_warps();
    float parts[WARPS];
    UNROLL
    for (int i = 0; i < WARPS; i++)
        parts[i] = of_warp[i];
    UNROLL
    for (int distance = WARPS / 2; distance > 0; distance /= 2) {
        UNROLL
        for (int i = 0; i < distance; i++)
            parts[i] += parts[i + distance];
    }
    return parts[0];
}

// Into L2, by the fetching warps of one block.
template <class T, bool ALIGNED>
void prefetch_vector(const tensor<T, ALIGNED> &values, int length) {
    if constexpr (tensor<T, ALIGNED>::present && ALIGNED) {
        if (threadIdx.x == COMPUTING_THREADS)
            asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(values.data),
                         "r"(length * u32(sizeof(typename T::stored))));
    } else if constexpr (tensor<T, ALIGNED>::present) {
#pragma unroll 1
        for (int i = 32 * (threadIdx.x - COMPUTING_THREADS); i < length;
             i += 32 * RING_WARPS * WARP)
            prefetch(values.row().address(i));
    }
}
