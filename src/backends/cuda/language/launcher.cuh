// Goes before a user's source whose entry is a host function, after parameters.cuh. The three
// become a shared library, which ../launcher.c loads.
#include <cstdio>
#include <cstring>
#include <exception>

// ---- Arguments ----

// Its symbol tells parameters.c what the argument became.
template <int index, int code>
__attribute__((used, noinline)) void assay_parameter() {
    asm volatile("");
}

// Becomes whatever type the entry wants, so that a wrong one is found by Assay and named.
template <int index>
struct assay_argument {
    void *const *all;

    template <class T>
    operator T() const {
        assay_parameter<index, __is_trivially_copyable(T) ? assay_code<T>::value : 0>();
        alignas(T) char bytes[sizeof(T)];
        std::memcpy(bytes, all[index], sizeof bytes);
        return *reinterpret_cast<T *>(bytes);
    }
};

// Returns why it failed, or NULL.
template <class F>
const char *assay_try(F function) {
    static char message[512];
    cudaGetLastError();
    try {
        function();
    } catch (const std::exception &thrown) {
        std::snprintf(message, sizeof message, "it threw: %s", thrown.what());
        return message;
    } catch (...) {
        return "it threw";
    }
    cudaError_t last = cudaGetLastError();
    return last == cudaSuccess ? nullptr : cudaGetErrorString(last);
}

// ---- The device memory that it keeps ----
//
// The linker sends the library's calls of these functions through here.

struct assay_region { // as `kept_region` in ../launcher.h
    void *address;
    size_t bytes;
};

static const int assay_most_regions = 1024;
static assay_region assay_allocations[assay_most_regions], assay_variables[assay_most_regions];

static cudaError_t assay_note(assay_region *list, cudaError_t status, void *old, assay_region now) {
    for (int i = 0; i < assay_most_regions && status == cudaSuccess; i++)
        if (list[i].address == old) {
            list[i] = now;
            break;
        }
    return status;
}

extern "C" {
cudaError_t __real_cudaMalloc(void **, size_t);
cudaError_t __real_cudaMallocManaged(void **, size_t, unsigned);
cudaError_t __real_cudaMallocAsync(void **, size_t, cudaStream_t);
cudaError_t __real_cudaFree(void *);
cudaError_t __real_cudaFreeAsync(void *, cudaStream_t);
void __real___cudaRegisterVar(void **, char *, char *, const char *, int, size_t, int, int);

cudaError_t __wrap_cudaMalloc(void **result, size_t bytes) {
    cudaError_t status = __real_cudaMalloc(result, bytes);
    return assay_note(assay_allocations, status, nullptr, {*result, bytes});
}

cudaError_t __wrap_cudaMallocManaged(void **result, size_t bytes, unsigned flags) {
    cudaError_t status = __real_cudaMallocManaged(result, bytes, flags);
    return assay_note(assay_allocations, status, nullptr, {*result, bytes});
}

cudaError_t __wrap_cudaMallocAsync(void **result, size_t bytes, cudaStream_t stream) {
    cudaError_t status = __real_cudaMallocAsync(result, bytes, stream);
    return assay_note(assay_allocations, status, nullptr, {*result, bytes});
}

cudaError_t __wrap_cudaFree(void *address) {
    return assay_note(assay_allocations, __real_cudaFree(address), address, {});
}

cudaError_t __wrap_cudaFreeAsync(void *address, cudaStream_t stream) {
    return assay_note(assay_allocations, __real_cudaFreeAsync(address, stream), address, {});
}

void __wrap___cudaRegisterVar(void **module, char *symbol, char *address, const char *name,
                              int is_extern, size_t bytes, int is_constant, int is_global) {
    __real___cudaRegisterVar(module, symbol, address, name, is_extern, bytes, is_constant,
                             is_global);
    assay_note(assay_variables, cudaSuccess, nullptr, {symbol, bytes});
}

void assay_visit_regions(void visit(assay_region, void *), void *user) {
    for (assay_region next : assay_allocations)
        if (next.address)
            visit(next, user);
    for (assay_region next : assay_variables)
        if (next.address &&
            cudaGetSymbolAddress(&next.address, (const void *)next.address) == cudaSuccess)
            visit(next, user);
}
}

// After the user's own destructors.
__attribute__((destructor(101))) static void assay_free_allocations() {
    for (assay_region next : assay_allocations)
        if (next.address)
            __real_cudaFree(next.address);
}
