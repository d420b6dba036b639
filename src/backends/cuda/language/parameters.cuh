// Goes before a user's source. It has the compiler say what an entry's parameters are, by spelling
// them out in the names of symbols, which parameters.c reads. It needs no header, since NVRTC has
// none, and its names are long, since the user's are in the same scope.

struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;

// A type's kind is a letter: see parameters.c.
template <class T>
struct assay_kind {
    static const int value = 's';
};
template <class T>
struct assay_kind<const T> : assay_kind<T> {};
template <class T>
struct assay_kind<volatile T> : assay_kind<T> {};
template <class T>
struct assay_kind<const volatile T> : assay_kind<T> {};

#define ASSAY_KIND(type, letter)                                                                   \
    template <>                                                                                    \
    struct assay_kind<type> {                                                                      \
        static const int value = letter;                                                           \
    };
ASSAY_KIND(float, 'f')
ASSAY_KIND(double, 'd')
ASSAY_KIND(__half, 'h')
ASSAY_KIND(__nv_bfloat16, 'b')
ASSAY_KIND(__nv_fp8_e4m3, '4')
ASSAY_KIND(__nv_fp8_e5m2, '5')
ASSAY_KIND(bool, 'c')
ASSAY_KIND(char, 'c')
ASSAY_KIND(signed char, 'c')
ASSAY_KIND(unsigned char, 'c')
ASSAY_KIND(short, 'w')
ASSAY_KIND(unsigned short, 'w')
ASSAY_KIND(int, 'i')
ASSAY_KIND(unsigned, 'i')
ASSAY_KIND(long, 'l')
ASSAY_KIND(unsigned long, 'l')
ASSAY_KIND(long long, 'l')
ASSAY_KIND(unsigned long long, 'l')
#undef ASSAY_KIND

// 256 × its bytes, 128 if it is a pointer, and the kind of itself or of what it points to.
template <class T>
struct assay_code {
    static const int value = 256 * sizeof(T) + assay_kind<T>::value;
};
template <class T>
struct assay_code<T *> {
    static const int value = 256 * sizeof(T *) + 128 + assay_kind<const T>::value;
};
template <class R, class... P>
struct assay_code<R (*)(P...)> : assay_code<void *> {};
template <class T>
struct assay_code<T *__restrict__> : assay_code<T *> {};

template <int... codes>
struct assay_list {};

template <class... P>
__host__ __device__ assay_list<assay_code<P>::value...> assay_list_of(void (*)(P...));
