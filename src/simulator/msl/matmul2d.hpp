// mpp::tensor_ops::matmul2d, and the cooperative tensors that threads hold between them. Each
// thread sums its own elements of the result, in float or int, in the order of K.

namespace mpp::tensor_ops {
template <class T> constexpr T dynamic_length_v = metal::numeric_limits<T>::max();

struct matmul2d_descriptor {
    enum class mode { multiply, multiply_accumulate };
    int m, n, k;
    bool transpose_left, transpose_right, relaxed_precision;
    mode matmul_mode;

    constexpr matmul2d_descriptor(int m, int n, int k = dynamic_length_v<int>,
                                  bool transpose_left = false, bool transpose_right = false,
                                  bool relaxed_precision = false, mode matmul_mode = mode::multiply)
        : m(m), n(n), k(k), transpose_left(transpose_left), transpose_right(transpose_right),
          relaxed_precision(relaxed_precision), matmul_mode(matmul_mode) {}
};

template <class T, int Columns, int Rows, int Threads> struct __cooperative_tensor {
    using value_type = T;
    using element_type = T;
    // Whole 16 x 16 blocks lie as they do on Apple's GPUs: a lane has 4 neighbours in each of 2 rows.
    static constexpr bool __in_blocks = Threads % 32 == 0 && Columns % 16 == 0 && Rows % 16 == 0 &&
                                        Columns * Rows % (8 * Threads) == 0;
    static constexpr int __capacity = (Columns * Rows + Threads - 1) / Threads;
    T __elements[__capacity] = {};

    static constexpr uint16_t get_capacity() { return __capacity; }
    T &operator[](int i) { return __elements[i]; }
    const T &operator[](int i) const { return __elements[i]; }
    T *begin() { return __elements; }
    T *end() { return __elements + __capacity; }
    static bool is_valid_element(int i) { return get_multidimensional_index(i)[1] < Rows; }
    static bool get_mask(int i) { return is_valid_element(i); }

    // The column and the row.
    static metal::array<int, 2> get_multidimensional_index(int i) {
        return __place(__msl_thread_index() % Threads, i);
    }

    static metal::array<int, 2> __place(int member, int i) {
        if constexpr (__in_blocks) {
            int block = member / 32 * (__capacity / 8) + i / 8, lane = member % 32;
            int column = (lane & 8) | (lane & 1) << 2 | (i & 3);
            int row = (lane >> 2 & 4) | (lane >> 1 & 3) | (i & 4) << 1;
            return {block % (Columns / 16) * 16 + column, block / (Columns / 16) * 16 + row};
        }
        return {(member * __capacity + i) % Columns, (member * __capacity + i) / Columns};
    }

    // Calls `visit` with each element of this thread's that `other` has too, and with that one.
    void __pair_with(const auto &other, auto visit) {
        for (int i = 0; i < __capacity; i++) {
            auto at = get_multidimensional_index(i);
            if (at[1] < Rows && at[0] < other.get_extent(0) && at[1] < other.get_extent(1))
                visit(__elements[i], other.__data[at[0] + long(at[1]) * other.__strides[1]]);
        }
    }

    template <class Tensor> void load(Tensor source) {
        static_assert(__is_same(typename Tensor::value_type, T), "load needs a tensor of the same type");
        __pair_with(source, [](T &own, auto &theirs) { own = theirs; });
    }

    template <class Tensor> void store(Tensor target) const {
        static_assert(__is_same(typename Tensor::value_type, T), "store needs a tensor of the same type");
        __cooperative_tensor(*this).__pair_with(target, [](T &own, auto &theirs) { theirs = own; });
    }

    // Every lane gets the whole of it.
    struct __whole {
        using value_type = T;
        T __data[Rows * Columns];
        static constexpr int __strides[2] = {1, Columns};
        static constexpr int get_extent(int axis) { return axis ? Rows : Columns; }
    };

    __whole __gather() const {
        static_assert(Threads == 32, "a cooperative tensor is an input only within one SIMD-group");
        __whole whole;
        for (int n = 0; n < 32 * __capacity; n++) {
            T value = metal::__shuffle(__elements[n / 32], n % 32);
            auto at = __place(n % 32, n / 32);
            if (at[1] < Rows)
                whole.__data[at[1] * Columns + at[0]] = value;
        }
        return whole;
    }
};

template <class T> concept __cooperative = requires { T::__capacity; };

template <matmul2d_descriptor Shape, class Scope> struct matmul2d {
    static constexpr int __threads = Scope::__threads;
    static constexpr bool __is_dynamic = Shape.k == dynamic_length_v<int> || Shape.k == 0;
    // A K of dynamic_extent is not dynamic: an M5 Max was reported to sum one tile, silently.
    static constexpr int __k = Shape.k < 0 ? 32 : Shape.k;
    static_assert(Shape.m > 0 && Shape.n > 0, "a tile's M and N are positive constants");

    template <class T, int Columns, int Rows, bool Transposed>
    using __tile = __cooperative_tensor<T, Transposed ? Rows : Columns, Transposed ? Columns : Rows, __threads>;
    template <class Left, class, class, class = int>
    using cooperative_tensor_left_input_t = __tile<Left, __k, Shape.m, Shape.transpose_left>;
    template <class, class Right, class, class = int>
    using cooperative_tensor_right_input_t = __tile<Right, Shape.n, __k, Shape.transpose_right>;
    template <class, class, class T, class = int>
    using cooperative_tensor_destination_t = __tile<T, Shape.n, Shape.m, false>;

    template <class L, class R, class T> auto get_left_input_cooperative_tensor() const {
        return cooperative_tensor_left_input_t<L, R, T>();
    }
    template <class L, class R, class T> auto get_right_input_cooperative_tensor() const {
        return cooperative_tensor_right_input_t<L, R, T>();
    }
    template <class L, class R, class T, class = int> auto get_destination_cooperative_tensor() const {
        return cooperative_tensor_destination_t<L, R, T>();
    }

    // The operands are references, so that a temporary is refused, as it is by Apple's.
    template <class Left, class Right, class Result> void run(Left &left, Right &right, Result &result) const {
        if constexpr (__threads > 1)
            __msl_exchange(0, MSL_MEET | MSL_NEEDS_ALL_LANES, 0, 0);
        if (__threads > 32 && __msl_attribute(MSL_SIMDGROUPS_PER_THREADGROUP) != __threads / 32)
            __msl_fault(0, "runs matmul2d on another count of SIMD-groups than the threadgroup has");

        using T = typename Result::value_type;
        if constexpr (__cooperative<Result>) {
            __sum(__readable(left), __readable(right), result);
        } else {
            __tile<T, Shape.n, Shape.m, false> tile;
            if (Shape.matmul_mode == matmul2d_descriptor::mode::multiply_accumulate)
                tile.load(result);
            __sum(__readable(left), __readable(right), tile);
            tile.store(result);
        }
    }

  private:
    template <class Operand> static auto __readable(const Operand &operand) {
        if constexpr (__cooperative<Operand>)
            return operand.__gather();
        else
            return operand;
    }

    // The form that was reported to give wrong results at some shapes. Here those are faults.
    static constexpr bool __is_suspect = __is_dynamic && Shape.m == 64 && __threads == 128;

    static void __refuse_bad_shapes(int m, int n, int k) {
        if (m % 64 || n % 32)
            __msl_fault(0, "runs matmul2d with M % 64 or N % 32 not 0, which was wrong on an M5 Max");
        if (k % 32)
            __msl_fault(0, "runs matmul2d with K % 32 not 0, which was wrong on an M5 Max");
        if (n == 64 || Shape.n == 64)
            __msl_fault(0, "runs matmul2d with N = 64, which was wrong on an M5 Max");
    }

    template <class Left, class Right, class Tile>
    static void __sum(const Left &left, const Right &right, Tile &tile) {
        using T = typename Tile::value_type;
        using Sum = metal::conditional_t<__integer<T>, int, float>;
        constexpr bool tl = Shape.transpose_left, tr = Shape.transpose_right;
        int left_depth = left.get_extent(tl), right_depth = right.get_extent(!tr);
        if (__is_dynamic && left_depth != right_depth)
            __msl_fault(0, "runs matmul2d on tensors that differ in K");
        if constexpr (__is_suspect)
            __refuse_bad_shapes(left.__whole.extent(!tl), right.__whole.extent(tr), left_depth);
        int depth = metal::min3(left_depth, right_depth, __is_dynamic ? left_depth : __k);

        long left_stride = left.__strides[1], right_stride = right.__strides[1];
        for (int i = 0; i < Tile::__capacity; i++) {
            auto at = Tile::get_multidimensional_index(i);
            int n = at[0], m = at[1];
            bool adds = Shape.matmul_mode == matmul2d_descriptor::mode::multiply_accumulate;
            Sum sum = adds ? Sum(tile[i]) : 0;
            if (m < Shape.m && m < left.get_extent(!tl) && n < right.get_extent(tr))
                for (int k = 0; k < depth; k++)
                    sum += Sum(left.__data[tl ? k * left_stride + m : m * left_stride + k]) *
                           Sum(right.__data[tr ? n * right_stride + k : k * right_stride + n]);
            tile[i] = T(sum);
        }
    }
};
} // namespace mpp::tensor_ops
