// What the host has, within the limits set on this process.
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __APPLE__
extern char **environ; // which its headers leave out
#endif

// Processors that this process may use: the lesser of its affinity mask and its cgroup's quota.
int machine_threads(void);

// Physical memory, or the cgroup's limit if that is lower.
int64_t machine_memory_bytes(void);

// What of that could be had now, as far as the system says.
int64_t machine_available_bytes(void);

// The most that this process could still take without being killed for it: what is available, and
// what the system would swap out or drop, within what its cgroup has left.
int64_t machine_room_bytes(void);

// The last-level caches of all processors together.
int64_t machine_cache_bytes(void);

// The first processor's current clock; 0 if the system does not say.
int machine_clock_mhz(void);

void machine_processor_name(char *name, size_t capacity);
