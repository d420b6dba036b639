// The limits of Linux's control groups, of either version. Each is the tightest of the process's
// own group and of those above it, or INT64_MAX if none has one.
#pragma once

#include <stdint.h>

// `root` is put before /proc and /sys, for a test's sake.
int64_t cgroup_processors(const char *root);
int64_t cgroup_memory_bytes(const char *root);

// The limit on memory, less what the group holds and could not drop.
int64_t cgroup_room_bytes(const char *root);
