// Metal 4's tensors that a kernel makes of a pointer. The first extent is the innermost.

namespace metal {
constexpr size_t dynamic_extent = size_t(-1);

template <class Index, size_t... Static> struct extents {
    using index_type = Index;
    Index __sizes[sizeof...(Static)] = {Index(Static == dynamic_extent ? 0 : Static)...};

    static constexpr size_t rank() { return sizeof...(Static); }
    static constexpr size_t rank_dynamic() { return ((Static == dynamic_extent) + ...); }
    static constexpr size_t static_extent(size_t axis) { return array<size_t, rank()>{Static...}[axis]; }
    constexpr Index extent(size_t axis) const { return __sizes[axis]; }

    constexpr extents() = default;

    // Either every size, or only the dynamic ones.
    template <__integer... Size> requires(sizeof...(Size) == rank() || sizeof...(Size) == rank_dynamic())
    explicit constexpr extents(Size... sizes) {
        const Index given[] = {Index(sizes)...};
        for (size_t axis = 0, next = 0; axis < rank(); axis++)
            if (sizeof...(Size) == rank() || static_extent(axis) == dynamic_extent)
                __sizes[axis] = given[next++];
    }

    template <class Other, size_t... Sizes> constexpr extents(extents<Other, Sizes...> other) {
        for (size_t axis = 0; axis < rank(); axis++)
            __sizes[axis] = other.extent(axis);
    }
};

template <class Index, size_t Rank, size_t... Sizes>
struct __dynamic : __dynamic<Index, Rank - 1, dynamic_extent, Sizes...> {};
template <class Index, size_t... Sizes> struct __dynamic<Index, 0, Sizes...> {
    using type = extents<Index, Sizes...>;
};
template <class Index, size_t Rank> using dextents = typename __dynamic<Index, Rank>::type;

struct tensor_handle {};
struct tensor_inline {};

template <class Element, class Extents, class Kind = tensor_handle> struct tensor {
    static_assert(!__is_same(Element, remove_addrspace_t<Element>),
                  "a tensor's elements are in device, constant or threadgroup memory");
    static_assert(__is_same(Kind, tensor_inline),
                  "the simulator binds no MTLTensor; make a tensor_inline of a buffer");
    using element_type = Element;
    using value_type = __plain<Element>;
    using extents_type = Extents;
    using index_type = typename Extents::index_type;
    static constexpr size_t __rank = Extents::rank();

    using __given = conditional_t<true, Extents, void>; // so that only the guides below deduce

    Element *__data;
    Extents __extents;
    array<index_type, __rank> __strides;
    dextents<index_type, __rank> __whole = __extents; // of the tensor that this is a slice of

    tensor(Element *data, __given sizes, array<index_type, __rank> strides)
        : __data(data), __extents(sizes), __strides(strides) {
        if (strides[0] != 1)
            __msl_fault(0, "makes a tensor whose first stride is not 1");
    }

    tensor(Element *data, __given sizes) : __data(data), __extents(sizes) {
        for (size_t axis = 0; axis < __rank; axis++)
            __strides[axis] = axis ? __strides[axis - 1] * sizes.extent(axis - 1) : 1;
    }

    static constexpr size_t get_rank() { return __rank; }
    static constexpr size_t get_static_extent(size_t axis) { return Extents::static_extent(axis); }
    index_type get_extent(size_t axis) const { return __extents.extent(axis); }
    index_type get_stride(size_t axis) const { return __strides[axis]; }

    Element &operator[](array<index_type, __rank> index) const {
        for (size_t axis = 0; axis < __rank; axis++)
            if (index[axis] < 0 || index[axis] >= get_extent(axis))
                __msl_fault(0, "goes out of the extents of a tensor");
        return *__address(index);
    }
    template <__integer... I> Element &operator[](I... index) const {
        return (*this)[array<index_type, __rank>{index_type(index)...}];
    }

    // From an origin to the end, or for the sizes that are given.
    template <size_t... Sizes, __integer... I> requires(sizeof...(I) == __rank)
    auto slice(I... start) const {
        using Part = conditional_t<sizeof...(Sizes) == 0, dextents<index_type, __rank>,
                                   extents<index_type, (Sizes)...>>;
        const array<index_type, __rank> origin = {index_type(start)...};
        Part sizes;
        for (size_t axis = 0; axis < __rank; axis++)
            if (Part::static_extent(axis) == dynamic_extent)
                sizes.__sizes[axis] = get_extent(axis) - origin[axis];
        tensor<Element, Part, tensor_inline> part(__address(origin), sizes, __strides);
        part.__whole = __whole;
        return part;
    }
    template <size_t... Sizes> auto static_slice(auto... start) const { return slice<Sizes...>(start...); }

    Element *__address(array<index_type, __rank> index) const {
        long offset = 0;
        for (size_t axis = 0; axis < __rank; axis++)
            offset += long(index[axis]) * __strides[axis];
        return __data + offset;
    }
};

template <class Element, class Extents>
tensor(Element *, Extents) -> tensor<Element, Extents, tensor_inline>;
template <class Element, class Extents>
tensor(Element *, Extents, array<typename Extents::index_type, Extents::rank()>) -> tensor<Element, Extents, tensor_inline>;

struct execution_thread { static constexpr int __threads = 1; };
template <size_t Count> struct execution_simdgroups { static constexpr int __threads = 32 * Count; };
using execution_simdgroup = execution_simdgroups<1>;
} // namespace metal
