// Kernels that check themselves. Each thread counts itself in report[0] when it ends, and a
// failure leaves its line in report[1].
#include <MetalPerformancePrimitives/MetalPerformancePrimitives.h>
#include <metal_stdlib>
using namespace metal;

#define REPORT device atomic_uint *report [[buffer(0)]], constant int &one [[buffer(1)]]
#define EXPECT(...) if (!all(__VA_ARGS__)) atomic_fetch_max_explicit(report + 1, __LINE__, memory_order_relaxed)
#define DONE atomic_fetch_add_explicit(report, 1, memory_order_relaxed)

static_assert(sizeof(float3) == 16 && alignof(float3) == 16 && sizeof(half4) == 8, "");
static_assert(sizeof(packed_float3) == 12 && alignof(packed_float3) == 4 && sizeof(bool4) == 4, "");
static_assert(sizeof(float4x3) == 64 && sizeof(bfloat2) == 4 && sizeof(1.0) == 4 && sizeof(1.0h) == 2, "");

constant float4 table[2] = {{1, 2, 3, 4}, float4(5)};

struct pair {
    float first;
    int xy; // which is also a swizzle
    float total() const thread { return first + xy; }
    float total() const threadgroup { return first + xy; }
};

static int space_of(thread float *) { return 0; }
static int space_of(threadgroup float *) { return 1; }
static int space_of(device atomic_uint *) { return 2; }
static float second_of(threadgroup const float values[2]) { return values[1]; }

kernel void vectors(REPORT) {
    float4 v = table[one - 1];
    EXPECT(v.wzyx == float4(4, 3, 2, 1));
    EXPECT(float4(v.zw, 0, v.r) == float4(3, 4, 0, 1));
    v.yx = v.xy;
    v.zw *= 2;
    EXPECT(v == float4(2, 1, 6, 8));
    EXPECT(v[one + 1] == 6 && v.rgb.bg.x == 6);
    EXPECT(int4(v / -4) == int4(0, 0, -1, -2));
    EXPECT(select(v, float4(0), v > 3) == float4(2, 1, 0, 0));
    EXPECT(any(v > 7) && !all(v > 7));
    EXPECT(dot(v, table[one]) == 85);
    EXPECT(uchar4(200 * one) + uchar4(100) == 44);
    EXPECT((uchar2(0x81 * one) << uchar2(1, 9)) == 2);
    EXPECT((one ? table[1] : float4(0)) == 5 && (one > 1 ? 0 : one ? table[0] : v).y == 2);
    float4 first = {1.0f}, given{float(one)}, two = {one, 2}, zero = {0}, filled = 1.0f;
    EXPECT(first == float4(1, 0, 0, 0) && given == first && two == float4(1, 2, 0, 0));
    EXPECT(zero == 0 && filled == float4(1, 1, 1, 1) && float4(1.0f) == filled);
    EXPECT(float4{v.g, v.r, v[2], table[0].x} == float4(1, 2, 6, 1) && float2{one, 2.5f}.y == 2.5f);
    EXPECT(float4{v} == v && half2{1.0h}.y == 0 && bfloat2{1.0bf}.y == 0);
    static constexpr int2 unit = {3};
    static constant int three = 3;
    EXPECT(unit == int2(three, 0));
    EXPECT(((thread float *)&v)[2] == 6 && ((const thread float2 &)v).y == 1);
    EXPECT(reinterpret_cast<thread float2 *>(&v)[1].y == 8 && reinterpret_cast<thread float &>(v) == 2);
    packed_float3 packed = v.xyz;
    EXPECT(packed * 2 + float3(1) == float3(5, 3, 13));
    EXPECT(float2x2(float2(1, 2), float2(3, 4)) * v.xy == float2(5, 8));
    EXPECT(transpose(float2x2(1, 2, 3, 4))[0] == float2(1, 3));
    EXPECT(cross(float3(one, 0, 0), float3(0, 1, 0)) == float3(0, 0, 1));

    threadgroup pair shared;
    threadgroup float cells[2], more[2][2] = {{1, 2}};
    EXPECT(isnan(more[0][1])); // an initializer promises nothing
    shared = pair{1.5, one};
    pair copy = shared;
    cells[1] = more[1][1] = 7;
    EXPECT(shared.total() == 2.5 && copy.total() == 2.5 && second_of(cells) == 7);
    EXPECT(space_of(&copy.first) == 0 && space_of(more[1]) == 1 && space_of(report) == 2);
    DONE;
}

kernel void scalars(REPORT) {
    half h = 2048 * one;
    EXPECT(h + 1.0h + 1.0h == 2048); // each sum is rounded
    EXPECT(h + 1.0f == 2049 && isinf(h * h));
    bfloat b = bfloat(257.0f * one);
    EXPECT(b == 256 && bfloat(259.0f * one) == 260 && b + 1.0bf == 256 && b + 1.0f == 257);
    bfloat chosen = one ? b + 2 : 0;
    float widened = one ? chosen : -INFINITY;
    EXPECT(widened == 258);
    EXPECT(half(b) == 256 && bfloat(h) == 2048 && isnan(bfloat(as_type<float>(0x7f800000 + one))));
    EXPECT(as_type<uint>(float(one)) == 0x3f800000 && as_type<ushort>(b) == 0x4380);
    EXPECT(as_type<half2>(0x40003c00 * one) == half2(1, 2));
    EXPECT((1u << (32 + one)) == 2 && int(NAN * one) == 0);
    EXPECT(min(7 / (one - 1), 0) <= 0 && INT_MIN / -one != 1); // neither traps
    EXPECT(clz(uint(one)) == 31 && clz(uint(one - 1)) == 32 && popcount(0xff * one) == 8);
    EXPECT(extract_bits(0xf0 * one, 4, 4) == -1 && insert_bits(0u, 7u * one, 4, 2) == 0x30);
    EXPECT(mulhi(0x80000000u, 4u * one) == 2 && addsat(uchar(200 * one), uchar(100)) == 255);
    EXPECT(fma(1 + 0x1p-12f * one, 1 + 0x1p-12f, -1.0f) == 0x1p-11f + 0x1p-24f);
    EXPECT(abs(precise::exp(float2(one, 0)) - float2(M_E_F, 1)) < 1e-6);
    EXPECT(fast::rsqrt(4.0f * one) == 0.5 && rint(2.5f * one) == 2 && round(2.5f * one) == 3);
    EXPECT(max(NAN, 1.0f * one) == 1 && clamp(int2(-5, 5) * one, 0, 3) == int2(0, 3));
    float unset[2];
    unset[0] = 0;
    EXPECT(isnan(unset[one]));
    DONE;
}

kernel void lanes(REPORT, uint lane [[thread_index_in_simdgroup]]) {
    EXPECT(simd_sum(lane) == 496 && simd_max(-float(lane)) == 0 && simd_min(int(lane) - 5) == -5);
    EXPECT(simd_sum(half2(1, lane == 3)) == half2(32, 1));
    EXPECT(simd_prefix_exclusive_sum(1) == lane && simd_prefix_inclusive_sum(1.0f) == lane + 1);
    EXPECT(simd_shuffle_xor(float4(lane), 5) == (lane ^ 5) && simd_broadcast(lane, 9) == 9);
    EXPECT(simd_shuffle_down(lane, 2) == (lane < 30 ? lane + 2 : lane));
    EXPECT(simd_shuffle_up(lane, 2) == (lane < 2 ? lane : lane - 2));
    EXPECT(simd_shuffle_rotate_up(lane, 1) == (lane + 31) % 32);
    EXPECT(simd_shuffle_and_fill_down(lane, lane + 32, 3) == lane + 3);
    EXPECT((simd_vote::vote_t)simd_ballot(lane % 2) == 0xaaaaaaaa && simd_any(lane == 7) && !simd_all(lane));
    EXPECT(quad_sum(lane) == lane / 4 * 16 + 6 && quad_broadcast(lane, 1) == lane / 4 * 4 + 1);

    if (lane >= 20) { // only these lanes are active
        EXPECT(simd_sum(1) == 12 && simd_broadcast_first(lane) == 20 && simd_is_first() == (lane == 20));
        EXPECT(isnan(simd_shuffle(1.0f, 0)));
    }
    for (uint turn = 0; turn < 3 * one; turn++) {
        EXPECT(simd_sum(1) == 32); // they meet again for every turn
        if (lane % 3 == turn)
            EXPECT(simd_sum(1) == (turn < 2 ? 11 : 10));
    }
    uint turns = 0;
    while (turns <= lane) {
        if (turns++ % 2 && lane % 2)
            continue;
        EXPECT(simd_max(turns) == simd_min(turns));
    }
    EXPECT(simd_sum(turns) == 528);
    DONE;
}

kernel void sharing(REPORT, uint index [[thread_index_in_threadgroup]], uint count [[simdgroups_per_threadgroup]],
                    threadgroup float *given [[threadgroup(0)]]) {
    threadgroup atomic_int total;
    threadgroup uchar bytes[96];
    threadgroup int flag;
    EXPECT(isnan(given[index])); // whatever the last threadgroup left
    if (index == 0)
        atomic_store_explicit(&total, 0, memory_order_relaxed);
    given[index] = bytes[index] = index;
    flag = one; // no race, since all write the same
    threadgroup_barrier(mem_flags::mem_threadgroup);
    EXPECT(given[95 - index] == 95 - index && bytes[95 - index] == 95 - index && flag == 1);
    atomic_fetch_add_explicit(&total, index, memory_order_relaxed);
    threadgroup_barrier(mem_flags::mem_threadgroup);
    EXPECT(atomic_load_explicit(&total, memory_order_relaxed) == 95 * 48 && count == 3);
    given[index] = -1;
    simdgroup_barrier(mem_flags::mem_threadgroup);
    EXPECT(given[index ^ 1] == -1);
    DONE;
}

kernel void matrices(REPORT, uint lane [[thread_index_in_simdgroup]]) {
    threadgroup half a[8][16];
    threadgroup float product[64];
    for (uint i = lane; i < 128; i += 32)
        a[i / 16][i % 16] = i % 7;
    simdgroup_barrier(mem_flags::mem_threadgroup);
    simdgroup_half8x8 left, right;
    simdgroup_load(left, a[0], 16);
    simdgroup_load(right, a[0], 16, ulong2(8, 0), true);
    simdgroup_float8x8 sum(100);
    simdgroup_multiply_accumulate(sum, left, right, sum);
    simdgroup_store(sum, product);
    simdgroup_barrier(mem_flags::mem_threadgroup);
    for (uint i = lane; i < 64; i += 32) {
        float expected = i / 8 == i % 8 ? 100 : 0;
        for (int k = 0; k < 8; k++)
            expected += a[i / 8][k] * a[i % 8][8 + k];
        EXPECT(product[i] == expected);
    }
    if (lane == 9) // row 0, columns 6 and 7
        EXPECT(sum.thread_elements() == float2(product[6], product[7]));
    DONE;
}

kernel void atomics(REPORT, uint index [[thread_index_in_threadgroup]]) {
    threadgroup atomic_float sum;
    threadgroup atomic_uint bits, product;
    if (index == 0) {
        atomic_store_explicit(&sum, 0, memory_order_relaxed);
        atomic_store_explicit(&bits, 0, memory_order_relaxed);
        atomic_store_explicit(&product, 1, memory_order_relaxed);
    }
    threadgroup_barrier(mem_flags::mem_threadgroup);
    atomic_fetch_add_explicit(&sum, 0.5f, memory_order_relaxed);
    atomic_fetch_or_explicit(&bits, 1u << index, memory_order_relaxed);
    uint seen = 0;
    while (!atomic_compare_exchange_weak_explicit(&product, &seen, seen * 3, memory_order_relaxed,
                                                  memory_order_relaxed)) {}
    threadgroup_barrier(mem_flags::mem_threadgroup);
    EXPECT(atomic_load_explicit(&sum, memory_order_relaxed) == 4);
    EXPECT(atomic_load_explicit(&bits, memory_order_relaxed) == 0xff);
    EXPECT(atomic_load_explicit(&product, memory_order_relaxed) == 6561);
    DONE;
}

// Both factors are in registers. The right one moves each column to the next.
kernel void cooperative(REPORT) {
    using namespace mpp::tensor_ops;
    matmul2d<matmul2d_descriptor(16, 32, 16), execution_simdgroup> op;
    auto left = op.get_left_input_cooperative_tensor<half, half, float>();
    auto right = op.get_right_input_cooperative_tensor<half, half, float>();
    auto result = op.get_destination_cooperative_tensor<decltype(left), decltype(right), float>();
    for (int i = 0; i < left.get_capacity(); i++)
        left[i] = left.get_multidimensional_index(i)[0] + 16 * left.get_multidimensional_index(i)[1];
    for (int i = 0; i < right.get_capacity(); i++)
        right[i] = right.get_multidimensional_index(i)[0] == right.get_multidimensional_index(i)[1] + one;
    op.run(left, right, result);
    for (int i = 0; i < result.get_capacity(); i++) {
        auto at = result.get_multidimensional_index(i);
        EXPECT(result[i] == (at[0] >= 1 && at[0] <= 16 ? at[0] - 1 + 16 * at[1] : 0));
    }
    DONE;
}
