// Math, integer, relational and geometric functions. The C library computes them in float, so
// `fast::` is as exact as `precise::`.
//
// Scalars have plain overloads, so that a call such as max(1, 2u) is ambiguous, as it is for Apple.

namespace metal {
// The vector form of a function of scalars.
#define __MSL_LIFT(name)                                                                           \
    template <class... A, class V = __common_t<A...>> constexpr auto name(A... a) {                \
        using T = typename V::__element;                                                           \
        auto at = [&](int i) { return name(T(__at(a, i))...); };                                   \
        using Result = vec<decltype(at(0)), __width<V>>;                                           \
        return __MSL_EACH(Result, __width<V>, at(i));                                              \
    }

constexpr float __pi = 3.14159265358979f;
inline float __sinpi(float x) { return __builtin_sin(__builtin_remainderf(x, 2) * 3.141592653589793); }
inline float __cospi(float x) { return __builtin_cos(__builtin_remainderf(x, 2) * 3.141592653589793); }
inline float __clamp(float x, float low, float high) {
    return __builtin_fminf(__builtin_fmaxf(x, low), high);
}
inline float __median(float x, float y, float z) {
    return __clamp(z, __builtin_fminf(x, y), __builtin_fmaxf(x, y));
}
inline float __smooth(float t) { return t * t * (3 - 2 * t); }

// Each is a name, and its value for the floats x, y and z.
#define __MSL_FUNCTIONS(ONE, TWO, THREE)                                                           \
    ONE(acos, __builtin_acosf(x)) ONE(acosh, __builtin_acoshf(x)) ONE(asin, __builtin_asinf(x))    \
    ONE(asinh, __builtin_asinhf(x)) ONE(atan, __builtin_atanf(x)) ONE(atanh, __builtin_atanhf(x))  \
    ONE(cos, __builtin_cosf(x)) ONE(cosh, __builtin_coshf(x)) ONE(cospi, __cospi(x))               \
    ONE(sin, __builtin_sinf(x)) ONE(sinh, __builtin_sinhf(x)) ONE(sinpi, __sinpi(x))               \
    ONE(tan, __builtin_tanf(x)) ONE(tanh, __builtin_tanhf(x)) ONE(tanpi, __sinpi(x) / __cospi(x))  \
    ONE(exp, __builtin_expf(x)) ONE(exp2, __builtin_exp2f(x)) ONE(exp10, __builtin_powf(10, x))    \
    ONE(log, __builtin_logf(x)) ONE(log2, __builtin_log2f(x)) ONE(log10, __builtin_log10f(x))      \
    ONE(sqrt, __builtin_sqrtf(x)) ONE(rsqrt, 1 / __builtin_sqrtf(x))                               \
    ONE(ceil, __builtin_ceilf(x)) ONE(floor, __builtin_floorf(x)) ONE(rint, __builtin_rintf(x))    \
    ONE(round, __builtin_roundf(x)) ONE(trunc, __builtin_truncf(x))                                \
    ONE(abs, __builtin_fabsf(x)) ONE(fabs, __builtin_fabsf(x))                                     \
    ONE(fract, x != x ? x : __builtin_fminf(x - __builtin_floorf(x), 0x1.fffffep-1f))              \
    ONE(saturate, __clamp(x, 0, 1)) ONE(sign, x > 0 ? 1.0f : x < 0 ? -1.0f : x == x ? x : 0.0f)    \
    TWO(atan2, __builtin_atan2f(x, y)) TWO(copysign, __builtin_copysignf(x, y))                    \
    TWO(divide, x / y) TWO(fdim, __builtin_fdimf(x, y)) TWO(fmod, __builtin_fmodf(x, y))           \
    TWO(fmax, __builtin_fmaxf(x, y)) TWO(fmin, __builtin_fminf(x, y))                              \
    TWO(max, __builtin_fmaxf(x, y)) TWO(min, __builtin_fminf(x, y))                                \
    TWO(pow, __builtin_powf(x, y)) TWO(powr, x < 0 ? __builtin_nanf("") : __builtin_powf(x, y))    \
    TWO(step, y < x ? 0.0f : 1.0f)                                                                 \
    THREE(fma, __builtin_fmaf(x, y, z)) THREE(clamp, __clamp(x, y, z))                             \
    THREE(mix, x + (y - x) * z) THREE(smoothstep, __smooth(__clamp((z - x) / (y - x), 0, 1)))      \
    THREE(fmax3, __builtin_fmaxf(__builtin_fmaxf(x, y), z)) THREE(max3, __metal_fmax3(x, y, z))    \
    THREE(fmin3, __builtin_fminf(__builtin_fminf(x, y), z)) THREE(min3, __metal_fmin3(x, y, z))    \
    THREE(fmedian3, __median(x, y, z)) THREE(median3, __median(x, y, z))

// Apple's built-in names, which published kernels call, take the mode of math last.
#define __MSL_BUILT_1(name, ...) inline float __metal_##name(float x, int = 0) { return __VA_ARGS__; }
#define __MSL_BUILT_2(name, ...)                                                                   \
    inline float __metal_##name(float x, float y, int = 0) { return __VA_ARGS__; }
#define __MSL_BUILT_3(name, ...)                                                                   \
    inline float __metal_##name(float x, float y, float z, int = 0) { return __VA_ARGS__; }
__MSL_FUNCTIONS(__MSL_BUILT_1, __MSL_BUILT_2, __MSL_BUILT_3)
inline float __metal_nextafter(float x, float y) { return __builtin_nextafterf(x, y); }
inline float __metal_ldexp(float x, int power, int = 0) { return __builtin_ldexpf(x, power); }
inline float __metal_frexp(float x, int *power) { return __builtin_frexpf(x, power); }

// There are none for bfloat, which becomes a float. Templates give way to a user's own overloads.
template <class... A> concept __has_bfloat = (__is_same(A, bfloat) || ...) && (__scalar<A> && ...);
#define __MSL_OTHER_FORMS(name)                                                                    \
    template <class... A> requires __has_bfloat<A...> float name(A... a) {                         \
        return __metal_##name(float(a)...);                                                        \
    }                                                                                              \
    __MSL_LIFT(name)
#define __MSL_MATH_1(name, ...)                                                                    \
    inline float name(float x) { return __metal_##name(x); }                                       \
    inline half name(half x) { return __metal_##name(x); }                                         \
    __MSL_OTHER_FORMS(name)
#define __MSL_MATH_2(name, ...)                                                                    \
    inline float name(float x, float y) { return __metal_##name(x, y); }                           \
    inline half name(half x, half y) { return __metal_##name(x, y); }                              \
    __MSL_OTHER_FORMS(name)
#define __MSL_MATH_3(name, ...)                                                                    \
    inline float name(float x, float y, float z) { return __metal_##name(x, y, z); }               \
    inline half name(half x, half y, half z) { return __metal_##name(x, y, z); }                   \
    __MSL_OTHER_FORMS(name)

#define __MSL_INTEGER(T, U, Wide)                                                                  \
    constexpr T abs(T x) { return x < 0 ? -x : x; }                                                \
    constexpr T max(T x, T y) { return x < y ? y : x; }                                            \
    constexpr T min(T x, T y) { return y < x ? y : x; }                                            \
    constexpr T clamp(T x, T low, T high) { return min(max(x, low), high); }                       \
    constexpr T max3(T x, T y, T z) { return max(max(x, y), z); }                                  \
    constexpr T min3(T x, T y, T z) { return min(min(x, y), z); }                                  \
    constexpr T median3(T x, T y, T z) { return clamp(z, min(x, y), max(x, y)); }                  \
    constexpr U absdiff(T x, T y) { return U(max(x, y)) - U(min(x, y)); }                          \
    constexpr T clz(T x) { return __builtin_clzg(U(x), int(8 * sizeof x)); }                       \
    constexpr T ctz(T x) { return __builtin_ctzg(U(x), int(8 * sizeof x)); }                       \
    constexpr T popcount(T x) { return __builtin_popcountg(U(x)); }                                \
    constexpr T reverse_bits(T x) { return __builtin_bitreverse64(U(x)) >> (64 - 8 * sizeof x); }  \
    constexpr T rotate(T x, T n) {                                                                 \
        return U(x) << (n & (8 * sizeof x - 1)) | U(x) >> (-n & (8 * sizeof x - 1));               \
    }                                                                                              \
    constexpr T hadd(T x, T y) { return (Wide(x) + y) >> 1; }                                      \
    constexpr T rhadd(T x, T y) { return (Wide(x) + y + 1) >> 1; }                                 \
    constexpr T mulhi(T x, T y) { return Wide(x) * y >> 8 * sizeof x; }                            \
    constexpr T madhi(T x, T y, T z) { return mulhi(x, y) + z; }                                   \
    constexpr T addsat(T x, T y) { return __saturate<T>(__int128(x) + y); }                        \
    constexpr T subsat(T x, T y) { return __saturate<T>(__int128(x) - y); }                        \
    constexpr T madsat(T x, T y, T z) { return __saturate<T>(__int128(x) * y + z); }               \
    constexpr T extract_bits(T x, uint offset, uint bits) {                                        \
        return bits ? T(U(x) << (8 * sizeof x - offset - bits)) >> (8 * sizeof x - bits) : 0;      \
    }                                                                                              \
    constexpr T insert_bits(T base, T insert, uint offset, uint bits) {                            \
        U mask = bits ? ~0UL >> (64 - bits) << offset : 0;                                         \
        return (base & ~mask) | (U(insert) << offset & mask);                                      \
    }
template <class T> constexpr T __saturate(__int128 x) {
    using limits = numeric_limits<T>;
    return x < limits::min() ? limits::min() : x > limits::max() ? limits::max() : T(x);
}
__MSL_INTEGER(char, uchar, int) __MSL_INTEGER(int8_t, uchar, int) __MSL_INTEGER(uchar, uchar, uint)
__MSL_INTEGER(short, ushort, int) __MSL_INTEGER(ushort, ushort, uint)
__MSL_INTEGER(int, uint, long) __MSL_INTEGER(uint, uint, ulong)
__MSL_INTEGER(long, ulong, __int128) __MSL_INTEGER(ulong, ulong, __uint128_t)
constexpr int mul24(int x, int y) { return x * y; }
constexpr uint mul24(uint x, uint y) { return x * y; }
constexpr int mad24(int x, int y, int z) { return x * y + z; }
constexpr uint mad24(uint x, uint y, uint z) { return x * y + z; }
__MSL_LIFT(absdiff) __MSL_LIFT(clz) __MSL_LIFT(ctz) __MSL_LIFT(popcount) __MSL_LIFT(reverse_bits)
__MSL_LIFT(rotate) __MSL_LIFT(hadd) __MSL_LIFT(rhadd) __MSL_LIFT(mulhi) __MSL_LIFT(madhi)
__MSL_LIFT(addsat) __MSL_LIFT(subsat) __MSL_LIFT(madsat) __MSL_LIFT(mul24) __MSL_LIFT(mad24)
__MSL_LIFT(extract_bits) __MSL_LIFT(insert_bits)

__MSL_FUNCTIONS(__MSL_MATH_1, __MSL_MATH_2, __MSL_MATH_3)

inline float nextafter(float x, float y) { return __metal_nextafter(x, y); }
inline half nextafter(half x, half y) {
    if (x != x || y != y || x == y)
        return x != x ? x : y;
    if (x == 0)
        return copysign(numeric_limits<half>::denorm_min(), y);
    return as_type<half>(ushort(as_type<ushort>(x) + ((x < y) == (x > 0) ? 1 : -1)));
}
__MSL_LIFT(nextafter)

template <__floating T> T ldexp(T x, int power) { return T(__metal_ldexp(x, power)); }
template <__floating T> T frexp(T x, int &power) { return T(__metal_frexp(x, &power)); }
template <__floating T> int ilogb(T x) { return __builtin_ilogbf(x); }
template <class T, int N, class Power> vec<T, N> ldexp(vec<T, N> x, Power power) {
    return __MSL_EACH(decltype(x), N, ldexp(x[i], __at(power, i)));
}
template <class T, int N> vec<T, N> frexp(vec<T, N> x, vec<int, N> &power) {
    return __MSL_EACH(decltype(x), N, frexp(x[i], power[i]));
}
template <class T> T modf(T x, T &whole) { return x - (whole = trunc(x)); }
template <class T> T sincos(T x, T &cosine) { return cosine = cos(x), sin(x); }
__MSL_LIFT(ilogb)

#define __MSL_RELATION(name, ...)                                                                  \
    template <__floating T> constexpr bool name(T x) { return __VA_ARGS__; }                       \
    __MSL_LIFT(name)
__MSL_RELATION(isnan, __builtin_isnan(float(x)))
__MSL_RELATION(isinf, __builtin_isinf(float(x)))
__MSL_RELATION(isfinite, __builtin_isfinite(float(x)))
__MSL_RELATION(isnormal, isfinite(x) && __builtin_fabsf(x) >= numeric_limits<T>::min())
__MSL_RELATION(signbit, as_type<int>(float(x)) < 0)
constexpr bool isunordered(float x, float y) { return x != x || y != y; }
constexpr bool isordered(float x, float y) { return !isunordered(x, y); }
__MSL_LIFT(isunordered) __MSL_LIFT(isordered)

constexpr bool all(bool x) { return x; }
constexpr bool any(bool x) { return x; }
template <int N> constexpr bool any(vec<bool, N> x) {
    return [&]<int... i>(__indices<int, i...>) { return (x[i] | ...); }(
        __make_integer_seq<__indices, int, N>());
}
template <int N> constexpr bool all(vec<bool, N> x) { return !any(!x); }

#define __MSL_SELECT(T) constexpr T select(T no, T yes, bool which) { return which ? yes : no; }
__MSL_SELECT(bool) __MSL_SELECT(char) __MSL_SELECT(int8_t) __MSL_SELECT(uchar) __MSL_SELECT(short)
__MSL_SELECT(ushort) __MSL_SELECT(int) __MSL_SELECT(uint) __MSL_SELECT(long) __MSL_SELECT(ulong)
__MSL_SELECT(half) __MSL_SELECT(float) __MSL_SELECT(bfloat)
template <class A, class B, class Which, class V = __common_t<A, B>>
requires __scalar<Which> || (__is_same(Which, vec<bool, __width<V>>))
constexpr V select(A no, B yes, Which which) {
    return __MSL_EACH(V, __width<V>, __at(which, i) ? V(yes)[i] : V(no)[i]);
}
template <__scalar T, int N> constexpr vec<T, N> select(T no, T yes, vec<bool, N> which) {
    return select(vec<T, N>(no), yes, which);
}

template <class A, class B, class V = __common_t<A, B>> requires __floating<typename V::__element>
constexpr auto dot(A a, B b) {
    return [&]<int... i>(__indices<int, i...>) { return (... + (V(a)[i] * V(b)[i])); }(
        __make_integer_seq<__indices, int, __width<V>>());
}
template <class V> requires __is_vector<V> auto length_squared(V v) { return dot(v, v); }
template <class V> requires __is_vector<V> auto length(V v) { return sqrt(dot(v, v)); }
template <class V> requires __is_vector<V> auto distance(V a, V b) { return length(a - b); }
template <class V> requires __is_vector<V> auto distance_squared(V a, V b) { return dot(a - b, a - b); }
template <class V> requires __is_vector<V> auto normalize(V v) { return v * rsqrt(dot(v, v)); }
template <class V> requires __is_vector<V> auto reflect(V v, V n) { return v - 2 * dot(n, v) * n; }
template <class T> vec<T, 3> cross(vec<T, 3> a, vec<T, 3> b) {
    return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

#define __MSL_MODE(mode)                                                                           \
    namespace mode {                                                                               \
    __MSL_FUNCTIONS(__MSL_MATH_1, __MSL_MATH_2, __MSL_MATH_3)                                      \
    using metal::ldexp, metal::frexp, metal::modf, metal::sincos, metal::length, metal::distance,  \
        metal::normalize;                                                                          \
    }
__MSL_MODE(fast)
__MSL_MODE(precise)

inline float4 unpack_unorm4x8_to_float(uint x) { return float4(as_type<uchar4>(x)) / 255; }
inline float4 unpack_snorm4x8_to_float(uint x) { return max(float4(as_type<char4>(x)) / 127, -1); }
inline float2 unpack_unorm2x16_to_float(uint x) { return float2(as_type<ushort2>(x)) / 65535; }
inline half4 unpack_unorm4x8_to_half(uint x) { return half4(unpack_unorm4x8_to_float(x)); }
inline half4 unpack_snorm4x8_to_half(uint x) { return half4(unpack_snorm4x8_to_float(x)); }
template <class = void> uint pack_float_to_unorm4x8(float4 x) {
    return as_type<uint>(uchar4(rint(saturate(x) * 255)));
}
template <class = void> uint pack_float_to_snorm4x8(float4 x) {
    return as_type<uint>(char4(rint(clamp(x, -1, 1) * 127)));
}
} // namespace metal
