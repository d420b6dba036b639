#include "base/machine.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/cgroup.h"
#include "base/sizes.h"

enum { LINE_BYTES = 256 };

// Finds the first line of a file that starts with `key`, and gives what follows its colon, if any.
static bool read_line(const char *path, const char *key, char value[LINE_BYTES]) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[LINE_BYTES];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (found) {
        line[strcspn(line, "\n")] = 0;
        const char *colon = strstr(line, ": ");
        snprintf(value, LINE_BYTES, "%s", colon ? colon + 2 : line);
    }
    return found;
}

// The number that such a line starts with; 0 for none.
static int64_t read_number(const char *path, const char *key) {
    char value[LINE_BYTES];
    return read_line(path, key, value) ? strtoll(value, NULL, 10) : 0;
}

int machine_threads(void) {
    int64_t threads = sysconf(_SC_NPROCESSORS_ONLN);
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        threads = CPU_COUNT(&allowed);
    return (int)max_i64(min_i64(threads, cgroup_processors("")), 1);
}

int64_t machine_memory_bytes(void) {
    return min_i64((int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
                   cgroup_memory_bytes(""));
}

int64_t machine_available_bytes(void) {
    int64_t bytes = read_number("/proc/meminfo", "MemAvailable") * KIB;
    return bytes > 0 ? min_i64(bytes, machine_memory_bytes()) : machine_memory_bytes();
}

// What ZFS's cache would give back, which MemAvailable leaves out.
static int64_t zfs_spare_bytes(void) {
    static const char *const keys[] = {"size ", "c_min "};
    int64_t bytes[COUNT_OF(keys)] = {0};
    char line[LINE_BYTES]; // "NAME TYPE NUMBER"
    for (int i = 0; i < COUNT_OF(keys); i++)
        if (read_line("/proc/spl/kstat/zfs/arcstats", keys[i], line))
            bytes[i] = strtoll(strrchr(line, ' '), NULL, 10);
    return max_i64(bytes[0] - bytes[1], 0);
}

int64_t machine_room_bytes(void) {
    int64_t bytes = machine_available_bytes() + read_number("/proc/meminfo", "SwapFree") * KIB +
                    zfs_spare_bytes();
    return min_i64(min_i64(bytes, machine_memory_bytes()), cgroup_room_bytes(""));
}

static int64_t read_cache_fact(int64_t processor, int level, const char *fact) {
    char path[LINE_BYTES];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu%d/cache/index%d/%s", (int)processor,
             level, fact);
    return read_number(path, "");
}

int64_t machine_cache_bytes(void) {
    int last_level = 4;
    while (last_level > 0 && read_cache_fact(0, last_level, "size") == 0)
        last_level--;
    // A shared cache is counted for the first processor that shares it.
    int64_t bytes = 0;
    for (int64_t processor = 0; processor < sysconf(_SC_NPROCESSORS_ONLN); processor++)
        if (read_cache_fact(processor, last_level, "shared_cpu_list") == processor)
            bytes += read_cache_fact(processor, last_level, "size") * KIB;
    return bytes > 0 ? bytes : 64 * MIB; // too large a guess only costs time
}

int machine_clock_mhz(void) {
    return (int)read_number("/proc/cpuinfo", "cpu MHz");
}

void machine_processor_name(char *name, size_t capacity) {
    char value[LINE_BYTES];
    bool known = read_line("/proc/cpuinfo", "model name", value);
    snprintf(name, capacity, "%.*s", (int)capacity - 1, known ? value : "CPU");
}
