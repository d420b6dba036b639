#include <metal_stdlib>
using namespace metal;

constant int step_size [[function_constant(2 + 1)]];
static constexpr constant bool has_extra [[function_constant(7)]];
constant int stride = is_function_constant_defined(step_size) ? 2 * step_size : -1;

namespace inner {
template <typename T, int Factor>
[[kernel, max_total_threads_per_threadgroup(Factor * 32)]] void scaled(
    device T *out, constant vec<T, 2> &given [[buffer(0)]],
    const device int *extra [[buffer(5), function_constant(has_extra)]], threadgroup half *unused) {
    threadgroup float own[5];
    own[stride & 3] = 1;
    const int more = *extra; // even if it is left out
    *out = given.y * Factor * own[stride & 3] + stride + (has_extra ? more : 0);
}

template [[host_name("scaled_" "float")]] [[kernel]] decltype(scaled<float, 2>) scaled<float, 2>;
template [[host_name("scaled_int")]] kernel void scaled<int, 3>(device int *, constant int2 &,
                                                                const device int *, threadgroup half *);
}

kernel void positions(device uint4 *out, uint3 position [[thread_position_in_grid]],
                      ushort3 within [[thread_position_in_threadgroup]],
                      uint3 group [[threadgroup_position_in_grid]], uint3 grid [[threads_per_grid]],
                      uint3 size [[threads_per_threadgroup]], ushort index [[thread_index_in_threadgroup]]) {
    const uint3 digits(100, 10, 1), a = uint3(within) * digits, b = group * digits, c = size * digits;
    out[(position.z * grid.y + position.y) * grid.x + position.x] =
        uint4(a.x + a.y + a.z, b.x + b.y + b.z, c.x + c.y + c.z, index);
}

kernel void first_to_run(device atomic_uint *out, uint index [[thread_index_in_threadgroup]]) {
    if (atomic_fetch_add_explicit(out, 1, memory_order_relaxed) == 0)
        atomic_store_explicit(out + 1, index, memory_order_relaxed);
}

kernel void too_much_memory(device float *out) {
    threadgroup float tile[8193];
    out[0] = tile[uint(out[1])];
}
