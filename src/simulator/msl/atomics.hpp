// Atomics and barriers.

namespace metal {
enum memory_order { memory_order_relaxed = __ATOMIC_RELAXED, memory_order_seq_cst = __ATOMIC_SEQ_CST };
enum thread_scope { thread_scope_thread, thread_scope_simdgroup, thread_scope_threadgroup, thread_scope_device };
enum class mem_flags { mem_none = 0, mem_device = 1, mem_threadgroup = 2, mem_texture = 4 };

constexpr mem_flags operator|(mem_flags a, mem_flags b) { return mem_flags(int(a) | int(b)); }

inline void threadgroup_barrier(mem_flags) { __msl_barrier(0); }
inline void simdgroup_barrier(mem_flags) { __msl_exchange(0, MSL_MEET, 0, 0); }
inline void atomic_thread_fence(mem_flags, memory_order, thread_scope = thread_scope_device) {
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

template <class T> struct atomic {
    static_assert(__is_same(T, int) || __is_same(T, uint) || __is_same(T, bool) ||
                      __is_same(T, float) || __is_same(T, ulong),
                  "an atomic is of int, uint, bool, float or ulong");
    using __type = T;
    T __value;

    atomic() = default;
    atomic(const atomic &) = delete;
    atomic &operator=(const atomic &) = delete;
};
using atomic_int = atomic<int>;
using atomic_uint = atomic<uint>;
using atomic_bool = atomic<bool>;
using atomic_float = atomic<float>;
using atomic_ulong = atomic<ulong>;

// The value of an atomic, which must be in device or threadgroup memory.
template <class A> using __atomic_t = enable_if_t<!__is_same(A, remove_addrspace_t<A>), typename A::__type>;
template <class A> auto __storage(A *object) {
    static_assert(sizeof(A) < 8, "a ulong has only atomic_min_explicit and atomic_max_explicit");
    return (typename A::__type *)&object->__value;
}
#define __MSL_RELAXED(order)                                                                       \
    __attribute__((diagnose_if(order != memory_order_relaxed,                                      \
                               "atomics take only memory_order_relaxed", "error")))

template <class A> __atomic_t<A> atomic_load_explicit(A *object, memory_order order) __MSL_RELAXED(order) {
    __atomic_t<A> value;
    __atomic_load(__storage(object), &value, __ATOMIC_RELAXED);
    return value;
}

template <class A>
void atomic_store_explicit(A *object, __atomic_t<A> value, memory_order order) __MSL_RELAXED(order) {
    __atomic_store(__storage(object), &value, __ATOMIC_RELAXED);
}

template <class A>
auto atomic_exchange_explicit(A *object, __atomic_t<A> value, memory_order order) __MSL_RELAXED(order) {
    __atomic_t<A> before;
    __atomic_exchange(__storage(object), &value, &before, __ATOMIC_RELAXED);
    return before;
}

template <class A>
bool atomic_compare_exchange_weak_explicit(A *object, __atomic_t<A> *expected, __atomic_t<A> value,
                                           memory_order order, memory_order) __MSL_RELAXED(order) {
    return __atomic_compare_exchange(__storage(object), expected, &value, true, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}

#define __MSL_FETCH(name, takes_float)                                                             \
    template <class A> requires(takes_float || __integer<typename A::__type>)                      \
    auto atomic_fetch_##name##_explicit(A *object, __atomic_t<A> value, memory_order order)        \
        __MSL_RELAXED(order) {                                                                     \
        return __atomic_fetch_##name(__storage(object), value, __ATOMIC_RELAXED);                  \
    }
__MSL_FETCH(add, true) __MSL_FETCH(sub, true) __MSL_FETCH(min, false) __MSL_FETCH(max, false)
__MSL_FETCH(and, false) __MSL_FETCH(or, false) __MSL_FETCH(xor, false)

inline void atomic_min_explicit(volatile device atomic_ulong *object, ulong value, memory_order) {
    __atomic_fetch_min((ulong *)&object->__value, value, __ATOMIC_RELAXED);
}
inline void atomic_max_explicit(volatile device atomic_ulong *object, ulong value, memory_order) {
    __atomic_fetch_max((ulong *)&object->__value, value, __ATOMIC_RELAXED);
}
} // namespace metal
