// What core/kernels.c and core/dialect.c write calls to: chiefly, to run a kernel and to describe
// its parameters.

namespace __msl {
using namespace metal;

// In `c ? b : 0`, each of a bfloat and an int converts to the other. This converts to no integer.
struct bfloat_result {
    bfloat value;
    constexpr bfloat_result(bfloat value) : value(value) {}
    constexpr bfloat_result(int value) : value(value) {}
    template <__floating T> constexpr operator T() const { return T(value); }
};

// `operand<>() = x` is x, but that a struct or vector is copied out of its address space.
template <bool IsBesideInteger = false> struct operand {
    template <class T> constexpr decltype(auto) operator=(T &&value) const {
        using Object = __remove_reference_t(T);
        if constexpr (IsBesideInteger && __is_same(__plain<T>, bfloat))
            return bfloat_result(bfloat(value));
        else if constexpr (__is_class(Object) && !__is_same(Object, remove_addrspace_t<Object>))
            return __plain<T>(value);
        else if constexpr (__is_reference(T))
            return value;
        else
            return __plain<T>(value);
    }
};

// The operand of a cast to `To`, a pointer or reference to thread memory. Clang would allow any.
template <class To, class From> constexpr From &&in_thread(From &&from) {
    using Target = conditional_t<__is_reference(To), __remove_all_extents(__remove_reference_t(From)),
                                 __remove_all_extents(__remove_pointer(__decay(From)))>;
    static_assert(__is_same(Target, remove_addrspace_t<Target>),
                  "a pointer or reference to device, constant or threadgroup memory cannot become "
                  "one to thread memory");
    return static_cast<From &&>(from);
}

// The same for `(To)x`, as `(To)(thread_cast<To>)x`, so that the end of x need not be found.
template <class To> struct thread_cast {
    To value;
    template <class From> constexpr thread_cast(From &&from) : value((To)in_thread<To>(from)) {}
    constexpr operator To() const { return static_cast<To>(value); }
};

// MTLDataType's number.
template <class T> constexpr int type_number = __is_class(T) ? 1 : 0;
template <> constexpr int type_number<float> = 3;
template <> constexpr int type_number<half> = 16;
template <> constexpr int type_number<int> = 29;
template <> constexpr int type_number<uint> = 33;
template <> constexpr int type_number<short> = 37;
template <> constexpr int type_number<ushort> = 41;
template <> constexpr int type_number<char> = 45;
template <> constexpr int type_number<int8_t> = 45;
template <> constexpr int type_number<uchar> = 49;
template <> constexpr int type_number<bool> = 53;
template <> constexpr int type_number<long> = 81;
template <> constexpr int type_number<ulong> = 85;
template <> constexpr int type_number<bfloat> = 121;
template <class T, int N, bool P> constexpr int type_number<__vector<T, N, P>> = type_number<T> + N - 1;
template <class T> constexpr int type_number<atomic<T>> = type_number<T>;

template <class T> T function_constant(int index) {
    static_assert(__width<T>, "a function constant is a scalar or a vector");
    T value{};
    if (const void *given = __msl_host->constant_value(__msl_host->self, index))
        __builtin_memcpy(&value, given, sizeof(make_scalar_t<T>) * __width<T>);
    return value;
}

inline bool has_constant(int index) { return __msl_host->constant_value(__msl_host->self, index); }

template <class T> constexpr bool is_threadgroup = false;
template <class T> constexpr bool is_threadgroup<threadgroup T> = true;

enum space { any_space, buffer_space, threadgroup_space };

// A parameter that memory is bound to.
template <int Position, space Space, int Index> struct bound {
    const char *name;
    bool is_present;

    template <class P> using target = __remove_pointer(__remove_reference_t(P));

    template <class P> P get() const {
        static_assert(__is_pointer(P) || __is_reference(P),
                      "a kernel's parameter is a pointer, a reference or a thread attribute");
        static_assert(!__is_same(target<P>, remove_addrspace_t<target<P>>),
                      "a kernel's parameter must point to device, constant or threadgroup memory");
        static_assert(Space == any_space || (Space == threadgroup_space) == is_threadgroup<target<P>>,
                      "a parameter's attribute does not suit its address space");
        static_assert(Index < 31, "the index of a buffer or of threadgroup memory is at most 30");
        void *memory = is_threadgroup<target<P>> ? __msl_array(Position, 0) : __msl_buffer(Position);
        if constexpr (__is_pointer(P))
            return (P)memory;
        else if constexpr (__is_reference(P))
            return *(target<P> *)memory;
    }

    template <class P> void describe() const {
        using T = conditional_t<__is_void(target<P>), char, __plain<target<P>>>;
        constexpr bool is_void = __is_void(target<P>);
        msl_parameter parameter = {name, Position, Index, is_threadgroup<target<P>>,
                                   !__is_const(target<P>), __is_reference(P), is_present,
                                   is_void ? 0 : type_number<T>, is_void ? 0 : sizeof(T), alignof(T)};
        __msl_host->declare(__msl_host->self, &parameter);
    }
};

template <int First> struct attribute {
    template <class P> P get() const {
        using S = make_scalar_t<P>;
        static_assert((__is_same(S, uint) || __is_same(S, ushort)) &&
                          __width<P> <= (First < MSL_THREAD_INDEX_IN_THREADGROUP ? 3 : 1),
                      "a thread attribute is a uint or a ushort; a position or size may be 2 or 3");
        return __MSL_EACH(P, __width<P>, __msl_attribute(First + i));
    }
    template <class P> void describe() const {}
};

// The count of dimensions that a parameter gives the grid; 0 if it says nothing of that.
template <class P, class Source> constexpr int dimensions = 0;
template <class P, int First>
constexpr int dimensions<P, attribute<First>> = First < MSL_THREAD_INDEX_IN_THREADGROUP ? __width<P> : 0;

template <auto Kernel> struct entry {
    static_assert(false, "a kernel returns void");
};

template <class... P, void (*Kernel)(P...)> struct entry<Kernel> {
    template <class... Source> static void run(Source... sources) {
        static_assert(__builtin_popcount((1 | ... | (1 << dimensions<P, Source>))) <= 2,
                      "a kernel's positions and sizes must all be scalars, or all vectors of one length");
        Kernel(sources.template get<P>()...);
    }
    static void describe(auto... sources) { (sources.template describe<P>(), ...); }
};
} // namespace __msl
