#include "base/machine.h"

#include <mach/mach.h>
#include <stdio.h>
#include <sys/sysctl.h>

#include "base/sizes.h"

// 0 if the system does not say. The answer has 4 or 8 bytes, the low ones first.
static int64_t read_number(const char *name) {
    int64_t number = 0;
    size_t bytes = sizeof number;
    return sysctlbyname(name, &number, &bytes, NULL, 0) == 0 ? number : 0;
}

int machine_threads(void) {
    return (int)max_i64(read_number("hw.activecpu"), 1);
}

int64_t machine_memory_bytes(void) {
    return read_number("hw.memsize");
}

int64_t machine_available_bytes(void) {
    vm_statistics64_data_t pages;
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    kern_return_t status = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    if (status != KERN_SUCCESS)
        return machine_memory_bytes();
    return ((int64_t)pages.free_count + pages.inactive_count) * (int64_t)vm_kernel_page_size;
}

int64_t machine_room_bytes(void) {
    return machine_memory_bytes(); // macOS compresses and swaps as much as it must
}

// Of the performance cores or the efficiency cores.
static int64_t read_core_fact(int kind, const char *fact) {
    char name[64];
    snprintf(name, sizeof name, "hw.perflevel%d.%s", kind, fact);
    return read_number(name);
}

int64_t machine_cache_bytes(void) {
    if (read_number("hw.l3cachesize") > 0) // an Intel processor
        return read_number("hw.l3cachesize");
    // Apple's have a second level for each cluster of cores. The level that the whole chip shares
    // is not reported, and too large a guess only costs time.
    int64_t bytes = 48 * MIB;
    for (int kind = 0; kind < read_number("hw.nperflevels"); kind++) {
        int64_t cores_in_cluster = max_i64(read_core_fact(kind, "cpusperl2"), 1);
        bytes += ceil_div(read_core_fact(kind, "physicalcpu"), cores_in_cluster) *
                 read_core_fact(kind, "l2cachesize");
    }
    return bytes;
}

int machine_clock_mhz(void) {
    return 0; // only the nominal clock is told, and only of Intel's processors
}

void machine_processor_name(char *name, size_t capacity) {
    char brand[128];
    size_t bytes = sizeof brand;
    bool known = sysctlbyname("machdep.cpu.brand_string", brand, &bytes, NULL, 0) == 0;
    snprintf(name, capacity, "%s", known ? brand : "CPU");
}
