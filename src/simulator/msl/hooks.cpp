// The bodies of the hooks, and the checks that core/instrument.c adds.
#include "hooks.hpp"

using address = unsigned long;

static inline msl_context &context() {
    return *(msl_context *)((address)__builtin_frame_address(0) & ~(MSL_ARENA_BYTES - 1));
}

[[gnu::always_inline]] static inline bool lies_outside(address first, address bytes, address start,
                                                       address length) {
    return __builtin_expect(bytes > length || first - start > length - bytes, 0);
}

extern "C" {
const msl_host *__msl_host;

// The linker's names for the ends of the library, between which its constants lie.
[[gnu::visibility("hidden")]] extern const char __ehdr_start[], _end[];
const char *__msl_image[2] = {__ehdr_start, _end};

void *__msl_buffer(int region) noexcept { return context().regions[region].pointer; }
void *__msl_array(int region, address) noexcept { return context().regions[region].pointer; }
unsigned __msl_thread_index() noexcept { return context().thread_index; }
unsigned __msl_attribute(int index) noexcept { return context().attributes[index]; }
void __msl_most_threads(int) noexcept {}
void __msl_barrier(int site) noexcept { context().barrier(site); }
void __msl_converge(int site) noexcept { context().converge(site); }

address __msl_exchange(int site, int operation, address value, unsigned lane) noexcept {
    return context().exchange(site, operation, value, lane);
}

msl_pair __msl_multiply(int site, msl_pair a, msl_pair b, msl_pair c) noexcept {
    return context().multiply(site, a, b, c);
}

void __msl_fault(int site, const char *what) noexcept {
    context().fault(site, what);
    __builtin_unreachable();
}

void __msl_dead_end(int site) noexcept {
    __msl_fault(site, "reaches a trap, or does what is undefined");
}

void __msl_turn(int site) noexcept {
    if (__builtin_expect(--context().turns_left < 0, 0))
        context().check_time(site);
}

// Any access: the simulator finds its region if it must, and looks for races.
void __msl_access(int site, address first, address bytes, unsigned alignment, int region,
                  int how) noexcept {
    context().access(site, first, bytes, alignment, region, how);
}

// An access to a known buffer, which leaves the kernel only to be reported.
void __msl_device_access(int site, address first, address bytes, unsigned alignment, int region,
                         int how) noexcept {
    const msl_region &known = context().regions[region];
    if (lies_outside(first, bytes, known.start, how & MSL_WRITES ? known.writable : known.readable) |
        ((first & (alignment - 1)) != 0)) {
        context().access(site, first, bytes, alignment, region, how);
        __builtin_unreachable();
    }
}

// An access to a variable of the thread's own, or to a constant table.
void __msl_variable_access(int site, address first, address bytes, address start, address length,
                           unsigned alignment) noexcept {
    if (lies_outside(first, bytes, start, length))
        __msl_fault(site, "goes out of the bounds of a thread or constant variable");
    if (first & (alignment - 1))
        __msl_fault(site, "makes a misaligned access to a thread or constant variable");
}
}
