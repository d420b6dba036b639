// Type traits, numeric limits, arrays, and logging, which prints nothing.

namespace metal {
using ::as_type, ::bfloat, ::uchar, ::ushort, ::uint, ::ulong, ::size_t, ::ptrdiff_t;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;

template <class T, T Value> struct integral_constant {
    static constexpr T value = Value;
    using value_type = T;
    using type = integral_constant;
    constexpr operator T() const { return Value; }
    constexpr T operator()() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { using type = T; };
template <bool If, class T = void> using enable_if_t = typename enable_if<If, T>::type;
template <bool, class Then, class> struct conditional { using type = Then; };
template <class Then, class Else> struct conditional<false, Then, Else> { using type = Else; };
template <bool If, class Then, class Else>
using conditional_t = typename conditional<If, Then, Else>::type;

template <class T> struct remove_addrspace { using type = T; };
template <class T> struct remove_addrspace<device T> { using type = T; };
template <class T> struct remove_addrspace<threadgroup T> { using type = T; };
template <class T> struct remove_addrspace<__attribute__((opencl_global_host)) T> { using type = T; };
template <class T> using remove_addrspace_t = typename remove_addrspace<T>::type;
template <class T> using __plain = __remove_cv(remove_addrspace_t<__remove_reference_t(T)>);

#define __MSL_TRANSFORM(name, ...)                                                                 \
    template <class T> struct name { using type = __VA_ARGS__; };                                  \
    template <class T> using name##_t = typename name<T>::type;
__MSL_TRANSFORM(remove_cv, __remove_cv(T))
__MSL_TRANSFORM(remove_const, __remove_const(T))
__MSL_TRANSFORM(remove_volatile, __remove_volatile(T))
__MSL_TRANSFORM(remove_reference, __remove_reference_t(T))
__MSL_TRANSFORM(remove_pointer, __remove_pointer(T))
__MSL_TRANSFORM(remove_extent, __remove_extent(T))
__MSL_TRANSFORM(add_const, const T)
__MSL_TRANSFORM(decay, __decay(T))
__MSL_TRANSFORM(make_signed, __make_signed(T))
__MSL_TRANSFORM(make_unsigned, __make_unsigned(T))
__MSL_TRANSFORM(underlying_type, __underlying_type(T))

#define __MSL_TRAIT(name, ...)                                                                     \
    template <class T> struct name : bool_constant<(__VA_ARGS__)> {};                              \
    template <class T> constexpr bool name##_v = name<T>::value;
__MSL_TRAIT(is_void, __is_void(T))
__MSL_TRAIT(is_integral, __is_integral(T))
__MSL_TRAIT(is_floating_point, __floating<__remove_cv(T)>)
__MSL_TRAIT(is_arithmetic, __is_integral(T) || __floating<__remove_cv(T)>)
__MSL_TRAIT(is_scalar, __scalar<__remove_cv(T)>)
__MSL_TRAIT(is_signed, __is_signed(T) || __floating<__remove_cv(T)>)
__MSL_TRAIT(is_unsigned, __is_unsigned(T))
__MSL_TRAIT(is_const, __is_const(T))
__MSL_TRAIT(is_enum, __is_enum(T))
__MSL_TRAIT(is_array, __is_array(T))
__MSL_TRAIT(is_pointer, __is_pointer(T))
__MSL_TRAIT(is_reference, __is_reference(T))

template <class A, class B> struct is_same : bool_constant<__is_same(A, B)> {};
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
template <class From, class To> struct is_convertible : bool_constant<__is_convertible(From, To)> {};
template <class From, class To> constexpr bool is_convertible_v = __is_convertible(From, To);
template <class... T> struct conjunction : bool_constant<(T::value && ...)> {};
template <class... T> struct disjunction : bool_constant<(T::value || ...)> {};
template <class... T> using _disjunction = disjunction<T...>;
template <class T> T &&declval();

template <class T> struct numeric_limits {
    static constexpr bool is_specialized = __is_integral(T), is_integer = is_specialized;
    static constexpr bool is_signed = __is_signed(T), has_infinity = false, has_quiet_NaN = false;
    static constexpr int digits = __is_same(T, bool) ? 1 : 8 * sizeof(T) - is_signed;
    static constexpr T max() { return T(~0UL >> (64 - digits)); }
    static constexpr T min() { return is_signed ? T(-max() - 1) : T(0); }
    static constexpr T lowest() { return min(); }
    static constexpr T epsilon() { return T(0); }
    static constexpr T infinity() { return T(0); }
    static constexpr T quiet_NaN() { return T(0); }
};

#define __MSL_LIMITS(T, significand, least, most)                                                  \
    template <> struct numeric_limits<T> {                                                         \
        static constexpr bool is_specialized = true, is_integer = false, is_signed = true;         \
        static constexpr bool has_infinity = true, has_quiet_NaN = true;                           \
        static constexpr int digits = significand, radix = 2;                                      \
        static constexpr T max() { return T(most); }                                               \
        static constexpr T min() { return T(least); }                                              \
        static constexpr T lowest() { return T(-most); }                                           \
        static constexpr T epsilon() { return T(1.0f / (1 << (digits - 1))); }                     \
        static constexpr T denorm_min() { return T(least / (1 << (digits - 1))); }                 \
        static constexpr T infinity() { return T(__builtin_inff()); }                              \
        static constexpr T quiet_NaN() { return T(__builtin_nanf("")); }                           \
    };
__MSL_LIMITS(float, 24, 0x1p-126f, 0x1.fffffep127f)
__MSL_LIMITS(half, 11, 0x1p-14f, 65504.0f)
__MSL_LIMITS(bfloat, 8, 0x1p-126f, 0x1.fep127f)

template <class T, size_t N> struct array {
    using value_type = T;
    T __elements[N ? N : 1];

    constexpr size_t size() const { return N; }
    constexpr T &operator[](size_t i) { return __elements[i]; }
    constexpr const T &operator[](size_t i) const { return __elements[i]; }
    constexpr auto data(this auto &self) { return +self.__elements; }
    constexpr auto begin(this auto &self) { return self.data(); }
    constexpr auto end(this auto &self) { return self.data() + N; }
    constexpr auto &front(this auto &self) { return self[0]; }
    constexpr auto &back(this auto &self) { return self[N - 1]; }
};

template <class T> using uniform = T;
template <class T> constexpr T make_uniform(T value) { return value; }

struct os_log {
    constexpr os_log(const char *, const char *) {}
    void log(const char *, auto...) const {}
    void log_debug(const char *, auto...) const {}
    void log_info(const char *, auto...) const {}
    void log_error(const char *, auto...) const {}
    void log_fault(const char *, auto...) const {}
};
constexpr os_log os_log_default("", "");
} // namespace metal
