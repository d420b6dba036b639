// Matrices such as float4x4, which are arrays of columns.

namespace metal {
template <class T, int Columns, int Rows = Columns> struct matrix {
    using __column = vec<T, Rows>;
    __column __columns[Columns];

    matrix() = default;

    template <__scalar S> constexpr matrix(S diagonal) : __columns{} {
        for (int i = 0; i < Columns && i < Rows; i++)
            __columns[i][i] = T(diagonal);
    }

    constexpr matrix(__column a, __column b) requires(Columns == 2) : __columns{a, b} {}
    constexpr matrix(__column a, __column b, __column c) requires(Columns == 3)
        : __columns{a, b, c} {}
    constexpr matrix(__column a, __column b, __column c, __column d) requires(Columns == 4)
        : __columns{a, b, c, d} {}

    template <__scalar... S> requires(sizeof...(S) == Columns * Rows)
    constexpr matrix(S... values) : __columns{} {
        int next = 0;
        ((__columns[next / Rows][next % Rows] = T(values), next++), ...);
    }

    template <class U> explicit constexpr matrix(matrix<U, Columns, Rows> other)
        : matrix(__MSL_EACH(matrix, Columns, __column(other[i]))) {}

    constexpr __column &operator[](long i) { return __columns[i]; }
    constexpr const __column &operator[](long i) const { return __columns[i]; }

    friend constexpr matrix operator+(matrix a, matrix b) { return __MSL_EACH(matrix, Columns, a[i] + b[i]); }
    friend constexpr matrix operator-(matrix a, matrix b) { return __MSL_EACH(matrix, Columns, a[i] - b[i]); }
    friend constexpr matrix operator*(matrix a, __scalar auto b) { return __MSL_EACH(matrix, Columns, a[i] * b); }
    friend constexpr matrix operator/(matrix a, __scalar auto b) { return __MSL_EACH(matrix, Columns, a[i] / b); }
    friend constexpr matrix operator*(__scalar auto a, matrix b) { return b * a; }
    constexpr matrix &operator+=(matrix other) { return *this = *this + other; }
    constexpr matrix &operator-=(matrix other) { return *this = *this - other; }
    constexpr matrix &operator*=(auto other) { return *this = *this * other; }
};

template <class T, int C, int R> constexpr vec<T, R> operator*(matrix<T, C, R> m, vec<T, C> v) {
    vec<T, R> sum = m[0] * v[0];
    for (int i = 1; i < C; i++)
        sum += m[i] * v[i];
    return sum;
}

template <class T, int C, int R> constexpr vec<T, C> operator*(vec<T, R> v, matrix<T, C, R> m) {
    using Result = vec<T, C>;
    return __MSL_EACH(Result, C, dot(v, m[i]));
}

template <class T, int C, int K, int R>
constexpr matrix<T, C, R> operator*(matrix<T, K, R> a, matrix<T, C, K> b) {
    using Result = matrix<T, C, R>;
    return __MSL_EACH(Result, C, a * b[i]);
}

template <class T, int C, int R> constexpr matrix<T, R, C> transpose(matrix<T, C, R> m) {
    matrix<T, R, C> result{};
    for (int i = 0; i < C * R; i++)
        result[i % R][i / R] = m[i / R][i % R];
    return result;
}

#define __MSL_MATRIX(C, R)                                                                         \
    using float##C##x##R = matrix<float, C, R>;                                                    \
    using half##C##x##R = matrix<half, C, R>;
#define __MSL_MATRICES(C) __MSL_MATRIX(C, 2) __MSL_MATRIX(C, 3) __MSL_MATRIX(C, 4)
__MSL_MATRICES(2) __MSL_MATRICES(3) __MSL_MATRICES(4)
} // namespace metal
