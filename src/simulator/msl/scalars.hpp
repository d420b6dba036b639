// The scalar types.

using uchar = unsigned char;
using ushort = unsigned short;
using uint = unsigned int;
using ulong = unsigned long;
using int8_t = signed char;
using int16_t = short;
using int32_t = int;
using int64_t = long;
using uint8_t = uchar;
using uint16_t = ushort;
using uint32_t = uint;
using uint64_t = ulong;
using size_t = ulong;
using ptrdiff_t = long;
using intptr_t = long;
using uintptr_t = ulong;

template <class T> concept __integer = __is_integral(T) || __is_enum(T);

// A class, because clang's own __bf16 takes a float without a cast, and a half not even with one.
struct bfloat {
    ushort __bits;

    bfloat() = default;
    template <class T> requires __integer<T> || (__is_floating_point(T))
    explicit(!__integer<T>) constexpr bfloat(T value) : __bits(__round(float(value))) {}

    constexpr operator float() const { return __builtin_bit_cast(float, uint(__bits) << 16); }
    constexpr bfloat operator-() const { return bfloat(-float(*this)); }

    static constexpr ushort __round(float value) {
        uint bits = __builtin_bit_cast(uint, value);
        return (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
};

template <class T> concept __floating = __is_floating_point(T) || __is_same(T, bfloat);
template <class T> concept __scalar = __integer<T> || __floating<T>;

// With a float, a bfloat becomes one. With its like or an integer, the result is rounded.
template <class A, class B>
concept __stays_bfloat = (__is_same(A, bfloat) && (__is_same(B, bfloat) || __integer<B>)) ||
                         (__integer<A> && __is_same(B, bfloat));

#define __MSL_BFLOAT_OPERATOR(op)                                                                  \
    template <class A, class B> requires __stays_bfloat<A, B>                                      \
    constexpr bfloat operator op(A a, B b) { return bfloat(float(bfloat(a)) op float(bfloat(b))); }\
    template <__scalar B> constexpr bfloat &operator op##=(bfloat &a, B b) {                       \
        return a = bfloat(a op b);                                                                 \
    }
__MSL_BFLOAT_OPERATOR(+)
__MSL_BFLOAT_OPERATOR(-)
__MSL_BFLOAT_OPERATOR(*)
__MSL_BFLOAT_OPERATOR(/)

constexpr bfloat operator""_bf(long double value) { return bfloat(float(value)); }

template <class To, class From> constexpr To as_type(From value) {
    static_assert(sizeof(To) == sizeof(From), "as_type needs two types of the same size");
    return __builtin_bit_cast(To, value);
}
