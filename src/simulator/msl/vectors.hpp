// Vectors. They are classes, because clang's own have no constructors, and their casts keep the
// bits and not the values.

// What clang makes of braces.
namespace std {
template <class T> struct initializer_list {
    const T *__values;
    size_t __count;
};
} // namespace std

namespace metal {
template <class, int...> struct __indices {};

// A `Result` of `count` components, each `expression` at its own `i`.
#define __MSL_EACH(Result, count, ...)                                                             \
    [&]<int... i>(__indices<int, i...>) { return Result((__VA_ARGS__)...); }(                      \
        __make_integer_seq<__indices, int, count>())

// Every swizzle, as a property. One base that is no template holds them, so they are parsed once.
// The getter's type is the one that counts, and it is const so that no write to it is lost.
struct __swizzles {
#define __MSL_SWIZZLE(position, colour, ...)                                                       \
    constexpr auto __get_##position(this const auto &self)                                         \
        -> const decltype(self.template __pick<__VA_ARGS__>()) {                                   \
        return self.template __pick<__VA_ARGS__>();                                                \
    }                                                                                              \
    constexpr auto __put_##position(this auto &self, auto value) {                                 \
        return self.template __place<__VA_ARGS__>(value);                                          \
    }                                                                                              \
    __declspec(property(get = __get_##position, put = __put_##position)) int position, colour;
#define __MSL_FOUR(p, c, ...)                                                                      \
    __MSL_SWIZZLE(p, c, __VA_ARGS__)                                                               \
    __MSL_SWIZZLE(p##x, c##r, __VA_ARGS__, 0) __MSL_SWIZZLE(p##y, c##g, __VA_ARGS__, 1)            \
    __MSL_SWIZZLE(p##z, c##b, __VA_ARGS__, 2) __MSL_SWIZZLE(p##w, c##a, __VA_ARGS__, 3)
#define __MSL_THREE(p, c, ...)                                                                     \
    __MSL_SWIZZLE(p, c, __VA_ARGS__)                                                               \
    __MSL_FOUR(p##x, c##r, __VA_ARGS__, 0) __MSL_FOUR(p##y, c##g, __VA_ARGS__, 1)                  \
    __MSL_FOUR(p##z, c##b, __VA_ARGS__, 2) __MSL_FOUR(p##w, c##a, __VA_ARGS__, 3)
#define __MSL_TWO(p, c, i)                                                                         \
    __MSL_SWIZZLE(p, c, i)                                                                         \
    __MSL_THREE(p##x, c##r, i, 0) __MSL_THREE(p##y, c##g, i, 1)                                    \
    __MSL_THREE(p##z, c##b, i, 2) __MSL_THREE(p##w, c##a, i, 3)
    __MSL_TWO(x, r, 0) __MSL_TWO(y, g, 1) __MSL_TWO(z, b, 2) __MSL_TWO(w, a, 3)
};

// Real members hide the properties x, y, z and w.
template <class T, int N> struct __components : __swizzles { T x, __others[N - 1]; };
template <class T> struct __components<T, 1> : __swizzles { T x; };
template <class T> struct __components<T, 2> : __swizzles { T x, y; };
template <class T> struct __components<T, 3> : __swizzles { T x, y, z; };
template <class T> struct __components<T, 4> : __swizzles { T x, y, z, w; };

template <class T, int N, bool IsPacked> struct __vector;
template <class T, int N> using vec = __vector<T, N, false>;
template <class T, int N> using packed_vec = __vector<T, N, true>;

// The count of components: 1 for a scalar, and 0 for what is neither that nor a vector.
template <class T> constexpr int __width = __scalar<T>;
template <class T, int N, bool P> constexpr int __width<__vector<T, N, P>> = N;
template <class T> constexpr bool __is_vector = false;
template <class T, int N, bool P> constexpr bool __is_vector<__vector<T, N, P>> = true;

template <__scalar T> constexpr T __at(T value, int) { return value; }
template <class T, int N, bool P> constexpr T __at(const __vector<T, N, P> &v, int i) { return v[i]; }

template <class T, int N, bool IsPacked>
struct alignas(sizeof(T) * (IsPacked ? 1 : N == 3 ? 4 : N)) __vector : __components<T, N> {
    using __element = T;

    __vector() = default;

    template <__scalar S>
    constexpr __vector(S value) : __vector(value, __make_integer_seq<__indices, int, N>()) {}

    // Braces with too few values leave the rest 0, so {1} is not (1). Their count is in no type: if
    // they are not constants, core/instrument.c is the first to see that there are too many.
    template <__scalar S> constexpr __vector(std::initializer_list<S> list)
        __attribute__((diagnose_if(list.__count > N, "excess elements in vector initializer", "error")))
        : __vector(list, __make_integer_seq<__indices, int, N>()) {
        if (list.__count > N)
            __msl_excess_elements();
    }

    template <class U, bool P>
    explicit(!__is_same(T, U)) constexpr __vector(__vector<U, N, P> other)
        : __vector(other, __make_integer_seq<__indices, int, N>()) {}

    template <__scalar... S> requires(N > 1 && sizeof...(S) == N)
    constexpr __vector(S... values) : __components<T, N>{{}, T(values)...} {}

    template <class... Part>
    requires(sizeof...(Part) > 1 && sizeof...(Part) < N && ((__width<Part> > 0) && ...) &&
             (__width<Part> + ...) == N)
    constexpr __vector(Part... parts) : __components<T, N>{} {
        int next = 0;
        (__append(next, parts, __make_integer_seq<__indices, int, __width<Part>>()), ...);
    }

    constexpr T &operator[](long i) {
        if consteval {
            if constexpr (N > 4) { if (i) return this->__others[i - 1]; }
            if constexpr (N == 4) { if (i == 3) return this->w; }
            if constexpr (N == 3 || N == 4) { if (i == 2) return this->z; }
            if constexpr (N >= 2 && N <= 4) { if (i == 1) return this->y; }
        }
        return (&this->x)[i];
    }
    constexpr const T &operator[](long i) const { return const_cast<__vector &>(*this)[i]; }

    template <int... I> constexpr auto __pick() const {
        static_assert(((I < N) && ...), "the swizzle names a component that the vector lacks");
        return conditional_t<sizeof...(I) == 1, T, vec<T, sizeof...(I)>>((*this)[I]...);
    }

    template <int... I>
    constexpr auto __place(conditional_t<sizeof...(I) == 1, T, vec<T, sizeof...(I)>> value) {
        static_assert(((I < N) && ...), "the swizzle names a component that the vector lacks");
        static_assert(((1 << I) + ...) == ((1 << I) | ...), "the swizzle writes a component twice");
        int next = 0;
        (((*this)[I] = __at(value, next++)), ...);
        return value;
    }

  private:
    template <class S, int... I>
    constexpr __vector(std::initializer_list<S> list, __indices<int, I...>)
        : __components<T, N>{{}, (I < list.__count ? T(list.__values[I]) : T(0))...} {}

    template <class From, int... I>
    constexpr __vector(From from, __indices<int, I...>) : __components<T, N>{{}, T(__at(from, I))...} {}

    template <class Part, int... I> constexpr void __append(int &next, Part part, __indices<int, I...>) {
        (((*this)[next++] = T(__at(part, I))), ...);
    }
};

// The vector that some operands have in common. Vectors must agree, and a scalar is spread, unless
// it would lose its fraction.
template <class...> struct __common {};
template <class T, int N, bool P> struct __common<__vector<T, N, P>> { using type = vec<T, N>; };
template <class T, int N, bool P, bool Q, class... More>
struct __common<__vector<T, N, P>, __vector<T, N, Q>, More...> : __common<vec<T, N>, More...> {};
template <class T, int N, bool P, __scalar S, class... More> requires(__floating<T> || __integer<S>)
struct __common<__vector<T, N, P>, S, More...> : __common<vec<T, N>, More...> {};
template <__scalar S, class T, int N, bool P, class... More>
struct __common<S, __vector<T, N, P>, More...> : __common<vec<T, N>, S, More...> {};
template <__scalar S, __scalar R, class T, int N, bool P>
struct __common<S, R, __vector<T, N, P>> : __common<vec<T, N>, S, R> {};
template <class... T> using __common_t = typename __common<T...>::type;

#define __MSL_BINARY(op, Element)                                                                  \
    template <class A, class B, class V = __common_t<A, B>, class T = typename V::__element>       \
    constexpr auto operator op(A a, B b) {                                                         \
        using Result = vec<Element, __width<V>>;                                                   \
        return __MSL_EACH(Result, __width<V>, T(__at(a, i)) op T(__at(b, i)));                     \
    }
#define __MSL_ASSIGNING(op)                                                                        \
    template <class A, class B, class = decltype(declval<__plain<A>>() op declval<B>())>           \
    requires __is_vector<__plain<A>> constexpr A &operator op##=(A &a, B b) {                      \
        a = __plain<A>(a op b);                                                                    \
        return a;                                                                                  \
    }
#define __MSL_ARITHMETIC(op) __MSL_BINARY(op, T) __MSL_ASSIGNING(op)
__MSL_ARITHMETIC(+) __MSL_ARITHMETIC(-) __MSL_ARITHMETIC(*) __MSL_ARITHMETIC(/)
__MSL_ARITHMETIC(%) __MSL_ARITHMETIC(&) __MSL_ARITHMETIC(|) __MSL_ARITHMETIC(^)
__MSL_BINARY(==, bool) __MSL_BINARY(!=, bool) __MSL_BINARY(<, bool) __MSL_BINARY(>, bool)
__MSL_BINARY(<=, bool) __MSL_BINARY(>=, bool) __MSL_BINARY(&&, bool) __MSL_BINARY(||, bool)

// The count is taken modulo the bits of a component, and may be of another type.
#define __MSL_SHIFT(op)                                                                            \
    template <class A, class B, int N = __width<conditional_t<__is_vector<A>, A, B>>>              \
    requires((__is_vector<A> && (__integer<B> || __width<B> == N)) ||                              \
             (__integer<A> && __is_vector<B>))                                                     \
    constexpr auto operator op(A a, B b) {                                                         \
        using Result = vec<typename conditional_t<__is_vector<A>, A, B>::__element, N>;            \
        constexpr int mask = 8 * sizeof(typename Result::__element) - 1;                           \
        return __MSL_EACH(Result, N, __at(a, i) op(__at(b, i) & mask));                            \
    }                                                                                              \
    __MSL_ASSIGNING(op)
__MSL_SHIFT(<<) __MSL_SHIFT(>>)

#define __MSL_UNARY(op, Element)                                                                   \
    template <class T, int N, bool P> constexpr auto operator op(__vector<T, N, P> a) {            \
        using Result = vec<Element, N>;                                                            \
        return __MSL_EACH(Result, N, op a[i]);                                                     \
    }
__MSL_UNARY(+, T) __MSL_UNARY(-, T) __MSL_UNARY(~, T) __MSL_UNARY(!, bool)

#define __MSL_STEP(op, assign)                                                                     \
    template <class V> requires __is_vector<__plain<V>> constexpr V &operator op(V &a) {           \
        return a assign 1;                                                                         \
    }                                                                                              \
    template <class V> requires __is_vector<__plain<V>> constexpr auto operator op(V &a, int) {    \
        __plain<V> before = a;                                                                     \
        a assign 1;                                                                                \
        return before;                                                                             \
    }
__MSL_STEP(++, +=) __MSL_STEP(--, -=)

template <class T> struct vec_elements : integral_constant<int, __width<T>> {};
template <class T> struct make_scalar { using type = T; };
template <class T, int N, bool P> struct make_scalar<__vector<T, N, P>> { using type = T; };
template <class T> using make_scalar_t = typename make_scalar<T>::type;
} // namespace metal

using metal::vec, metal::packed_vec;
#define __MSL_VECTOR(T, N)                                                                         \
    using T##N = vec<T, N>;                                                                        \
    using packed_##T##N = packed_vec<T, N>;                                                        \
    namespace metal { using ::T##N, ::packed_##T##N; }
#define __MSL_VECTORS(T) __MSL_VECTOR(T, 2) __MSL_VECTOR(T, 3) __MSL_VECTOR(T, 4)
#pragma push_macro("half")
#undef half
using half = _Float16;
__MSL_VECTORS(bool) __MSL_VECTORS(char) __MSL_VECTORS(uchar) __MSL_VECTORS(short)
__MSL_VECTORS(ushort) __MSL_VECTORS(int) __MSL_VECTORS(uint) __MSL_VECTORS(long)
__MSL_VECTORS(ulong) __MSL_VECTORS(half) __MSL_VECTORS(bfloat) __MSL_VECTORS(float)
#pragma pop_macro("half")
