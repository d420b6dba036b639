// What the lanes of a SIMD-group or a quad do together, and simdgroup_matrix.

inline ushort __metal_get_thread_index_in_simdgroup(ushort = 0) { return __msl_thread_index() % 32; }
inline ushort __metal_get_simdgroup_size(ushort = 0) { return 32; }

namespace metal {
inline uint __lane() { return __msl_thread_index() % 32; }

// Apple's have no form for bool, bfloat or 64-bit integers.
template <class T, class S = make_scalar_t<T>>
concept __exchanged = (__is_integral(S) || __is_floating_point(S)) && sizeof(S) <= 4 && !__is_same(S, bool);

template <class T> T __shuffle(T value, uint lane) {
    if constexpr (sizeof(T) > 8) {
        return __MSL_EACH(T, __width<T>, __shuffle(value[i], lane));
    } else {
        ulong bits = 0;
        __builtin_memcpy(&bits, &value, sizeof value);
        bits = __msl_exchange(0, MSL_SHUFFLE, bits, lane);
        __builtin_memcpy(&value, &bits, sizeof value);
        return value;
    }
}

template <class T> T __reduce(T value, int operation) {
    if constexpr (__is_vector<T>)
        return __MSL_EACH(T, __width<T>, __reduce(value[i], operation));
    else if constexpr (__floating<T>)
        return as_type<float>(uint(__msl_exchange(0, operation | MSL_FLOAT, as_type<uint>(float(value)), 0)));
    else
        return __msl_exchange(0, operation | (__is_signed(T) ? MSL_SIGNED : MSL_UNSIGNED), value, 0);
}

// A bit for each active lane of the `width` around this one that says true.
inline uint __ballot(bool vote, uint width) {
    return __msl_exchange(0, MSL_BALLOT, vote, 0) >> (__lane() & -width) & ((1UL << width) - 1);
}

template <class Bits, int Width> struct __vote {
    using vote_t = Bits;
    Bits __bits;
    explicit constexpr __vote(Bits bits = 0) : __bits(bits) {}
    explicit constexpr operator Bits() const { return __bits; }
    constexpr bool all() const { return uint(__bits) == uint((1UL << Width) - 1); }
    constexpr bool any() const { return __bits != 0; }
};
using simd_vote = __vote<ulong, 32>;
using quad_vote = __vote<ushort, 4>;

// `source` is a lane of the group, in terms of `own`, the caller's.
#define __MSL_SHUFFLE(group, width, name, source)                                                  \
    template <__exchanged T> T group##_##name(T value, ushort n) {                                 \
        uint own = __lane() % width;                                                               \
        return __shuffle(value, uint(source) < width ? __lane() - own + (source) : ~0U);           \
    }
#define __MSL_REDUCE(group, name, operation)                                                       \
    template <__exchanged T> T group##_##name(T value) { return __reduce(value, operation); }
#define __MSL_GROUP(group, width, flag)                                                            \
    __MSL_SHUFFLE(group, width, shuffle, n)                                                        \
    __MSL_SHUFFLE(group, width, broadcast, n)                                                      \
    __MSL_SHUFFLE(group, width, shuffle_xor, own ^ n)                                              \
    __MSL_SHUFFLE(group, width, shuffle_down, own + n < width ? own + n : own)                     \
    __MSL_SHUFFLE(group, width, shuffle_up, own >= n ? own - n : own)                              \
    __MSL_SHUFFLE(group, width, shuffle_rotate_down, (own + n) % width)                            \
    __MSL_SHUFFLE(group, width, shuffle_rotate_up, (own - n) % width)                              \
    __MSL_REDUCE(group, sum, flag | MSL_SUM) __MSL_REDUCE(group, product, flag | MSL_PRODUCT)      \
    __MSL_REDUCE(group, min, flag | MSL_MIN) __MSL_REDUCE(group, max, flag | MSL_MAX)              \
    __MSL_REDUCE(group, and, flag | MSL_AND) __MSL_REDUCE(group, or, flag | MSL_OR)                \
    __MSL_REDUCE(group, xor, flag | MSL_XOR)                                                       \
    __MSL_REDUCE(group, prefix_inclusive_sum, flag | MSL_SUM | MSL_INCLUSIVE)                      \
    __MSL_REDUCE(group, prefix_exclusive_sum, flag | MSL_SUM | MSL_EXCLUSIVE)                      \
    __MSL_REDUCE(group, prefix_inclusive_product, flag | MSL_PRODUCT | MSL_INCLUSIVE)              \
    __MSL_REDUCE(group, prefix_exclusive_product, flag | MSL_PRODUCT | MSL_EXCLUSIVE)              \
    template <__exchanged T> T group##_shuffle_and_fill_down(T value, T fill, ushort n, ushort modulo = width) { \
        uint own = __lane() % modulo, source = __lane() - own + (own + n) % modulo;                \
        T inside = __shuffle(value, source), outside = __shuffle(fill, source);                    \
        return own + n < modulo ? inside : outside;                                                \
    }                                                                                              \
    template <__exchanged T> T group##_shuffle_and_fill_up(T value, T fill, ushort n, ushort modulo = width) { \
        uint own = __lane() % modulo, source = __lane() - own + (own - n) % modulo;                \
        T inside = __shuffle(value, source), outside = __shuffle(fill, source);                    \
        return own >= n ? inside : outside;                                                        \
    }                                                                                              \
    template <__exchanged T> T group##_broadcast_first(T value) {                                  \
        return group##_shuffle(value, __builtin_ctz(__ballot(true, width)));                       \
    }                                                                                              \
    inline group##_vote group##_ballot(bool vote) { return group##_vote(__ballot(vote, width)); }  \
    inline group##_vote group##_active_threads_mask() { return group##_ballot(true); }             \
    inline bool group##_any(bool vote) { return __ballot(vote, width) != 0; }                      \
    inline bool group##_all(bool vote) { return __ballot(!vote, width) == 0; }                     \
    inline bool group##_is_first() { return __builtin_ctz(__ballot(true, width)) == __lane() % width; }
__MSL_GROUP(simd, 32, 0)
__MSL_GROUP(quad, 4, MSL_IN_QUADS)

// Apple's built-in names, which published kernels call.
#define __MSL_BUILT_IN(name)                                                                       \
    template <class... A> auto __metal_simd_##name(A... a) { return simd_##name(a...); }
__MSL_BUILT_IN(broadcast) __MSL_BUILT_IN(shuffle) __MSL_BUILT_IN(shuffle_xor)
__MSL_BUILT_IN(shuffle_down) __MSL_BUILT_IN(shuffle_rotate_down) __MSL_BUILT_IN(shuffle_and_fill_down)
__MSL_BUILT_IN(shuffle_up) __MSL_BUILT_IN(shuffle_rotate_up) __MSL_BUILT_IN(shuffle_and_fill_up)
__MSL_BUILT_IN(sum) __MSL_BUILT_IN(product) __MSL_BUILT_IN(min) __MSL_BUILT_IN(max) __MSL_BUILT_IN(xor)
__MSL_BUILT_IN(prefix_inclusive_sum) __MSL_BUILT_IN(prefix_inclusive_product)
__MSL_BUILT_IN(prefix_exclusive_sum) __MSL_BUILT_IN(prefix_exclusive_product)

// A lane holds two neighbours of one row, where Apple's GPUs have them.
inline uint __matrix_row() { return (__lane() >> 2 & 4) | (__lane() >> 1 & 3); }
inline uint __matrix_column() { return (__lane() >> 1 & 4) | (__lane() & 1) << 1; }

template <class T, int Columns, int Rows = Columns> struct simdgroup_matrix {
    static_assert(__floating<T> && Columns == 8 && Rows == 8,
                  "a simdgroup_matrix is 8 x 8, of half, bfloat or float");
    vec<T, 2> __elements;

    simdgroup_matrix() = default;
    explicit simdgroup_matrix(T diagonal)
        : __elements(__matrix_row() == __matrix_column() ? diagonal : T(0),
                     __matrix_row() == __matrix_column() + 1 ? diagonal : T(0)) {}

    vec<T, 2> &thread_elements() { return __elements; }
    const vec<T, 2> &thread_elements() const { return __elements; }
    msl_pair __pair() const { return {float(__elements.x), float(__elements.y)}; }
};
using simdgroup_half8x8 = simdgroup_matrix<half, 8, 8>;
using simdgroup_bfloat8x8 = simdgroup_matrix<bfloat, 8, 8>;
using simdgroup_float8x8 = simdgroup_matrix<float, 8, 8>;

template <class T, int Columns, int Rows = Columns, __scalar S>
simdgroup_matrix<T, Columns, Rows> make_filled_simdgroup_matrix(S value) {
    simdgroup_matrix<T, Columns, Rows> result;
    result.__elements = value;
    return result;
}

template <class P, class T>
concept __shared_array_of = __is_same(__plain<P>, T) && !__is_same(P, remove_addrspace_t<P>);

template <class P> P *__first_element(P *start, ulong stride, ulong2 origin, bool transpose) {
    ulong row = __matrix_row(), column = __matrix_column();
    return start + (origin.y + (transpose ? column : row)) * stride + origin.x + (transpose ? row : column);
}

template <class T, __shared_array_of<T> P>
void simdgroup_load(simdgroup_matrix<T, 8, 8> &matrix, P *source, ulong stride = 8,
                    ulong2 origin = 0, bool transpose = false) {
    P *first = __first_element(source, stride, origin, transpose);
    if (transpose)
        matrix.__elements = vec<T, 2>(first[0], first[stride]);
    else
        matrix.__elements = *(const packed_vec<T, 2> *)first;
}

template <class T, __shared_array_of<T> P>
void simdgroup_store(simdgroup_matrix<T, 8, 8> matrix, P *target, ulong stride = 8,
                     ulong2 origin = 0, bool transpose = false) {
    P *first = __first_element(target, stride, origin, transpose);
    first[0] = matrix.__elements.x;
    first[transpose ? stride : 1] = matrix.__elements.y;
}

// The products are summed in float, and rounded once.
template <class D, class A, class B, class C>
void simdgroup_multiply_accumulate(simdgroup_matrix<D, 8, 8> &d, simdgroup_matrix<A, 8, 8> a,
                                   simdgroup_matrix<B, 8, 8> b, simdgroup_matrix<C, 8, 8> c) {
    msl_pair sum = __msl_multiply(0, a.__pair(), b.__pair(), c.__pair());
    d.__elements = vec<D, 2>(sum.first, sum.second);
}

template <class D, class A, class B>
void simdgroup_multiply(simdgroup_matrix<D, 8, 8> &d, simdgroup_matrix<A, 8, 8> a,
                        simdgroup_matrix<B, 8, 8> b) {
    simdgroup_multiply_accumulate(d, a, b, make_filled_simdgroup_matrix<float, 8, 8>(0));
}

template <class T>
simdgroup_matrix<T, 8, 8> operator*(simdgroup_matrix<T, 8, 8> a, simdgroup_matrix<T, 8, 8> b) {
    simdgroup_multiply(a, a, b);
    return a;
}
} // namespace metal
