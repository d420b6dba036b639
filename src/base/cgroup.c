#include "base/cgroup.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/sizes.h"

// Number `index` on a file's first line; 0 if there is none, as in "max".
static int64_t read_number(const char *folder, const char *name, int index) {
    char path[PATH_MAX + 32], line[128] = "", *rest = line;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    bool has_line = file && fgets(line, sizeof line, file);
    if (file)
        fclose(file);
    int64_t number = 0;
    for (int i = 0; i <= index && has_line; i++)
        number = strtoll(rest, &rest, 10);
    return number;
}

// A group's own limit; 0 or less for none.
typedef int64_t limit_reader(const char *folder, bool is_version_2);

static int64_t read_processors(const char *folder, bool is_version_2) {
    int64_t quota = read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    int64_t period =
        read_number(folder, is_version_2 ? "cpu.max" : "cpu.cfs_period_us", is_version_2);
    return quota > 0 && period > 0 ? ceil_div(quota, period) : 0;
}

static int64_t read_memory(const char *folder, bool is_version_2) {
    return read_number(folder, is_version_2 ? "memory.max" : "memory.limit_in_bytes", 0);
}

// What the group holds of files' pages and of the kernel's caches.
static int64_t read_droppable(const char *folder, bool is_version_2) {
    static const char *const keys[] = {"active_file ", "inactive_file ", "slab_reclaimable "};
    char path[PATH_MAX + 32], line[128];
    snprintf(path, sizeof path, "%s/memory.stat", folder);
    FILE *file = fopen(path, "re");
    const char *prefix = is_version_2 ? "" : "total_";
    int64_t bytes = 0;
    while (file && fgets(line, sizeof line, file))
        for (int i = 0; i < COUNT_OF(keys) && strncmp(line, prefix, strlen(prefix)) == 0; i++)
            if (strncmp(line + strlen(prefix), keys[i], strlen(keys[i])) == 0)
                bytes += strtoll(strchr(line, ' '), NULL, 10);
    if (file)
        fclose(file);
    return bytes;
}

static int64_t read_room(const char *folder, bool is_version_2) {
    int64_t limit = read_memory(folder, is_version_2);
    if (limit <= 0)
        return 0;
    int64_t held =
        read_number(folder, is_version_2 ? "memory.current" : "memory.usage_in_bytes", 0);
    return max_i64(limit - max_i64(held - read_droppable(folder, is_version_2), 0), 1);
}

static bool is_listed(const char *list, const char *name) {
    for (size_t length; *list; list += length + (list[length] == ',')) {
        length = strcspn(list, ",");
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return true;
    }
    return false;
}

// A container may be told its path on the host, and yet have its own group mounted at the top. The
// walk then finds no folder until it gets there.
static int64_t tightest_above(const char *root, const char *mount, const char *group,
                              limit_reader *read) {
    char folder[PATH_MAX];
    int64_t tightest = INT64_MAX;
    for (int length = (int)strlen(group); length >= 0; length--) {
        if (group[length] != '/' && group[length] != 0)
            continue;
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%.*s", root, mount, length, group);
        int64_t limit = read(folder, !*mount);
        tightest = limit > 0 ? min_i64(tightest, limit) : tightest;
    }
    return tightest;
}

static int64_t find_limit(const char *root, const char *controller, limit_reader *read) {
    char line[PATH_MAX]; // "NUMBER:CONTROLLERS:GROUP", with no controllers in version 2
    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);
    FILE *file = fopen(line, "re");
    if (!file)
        return INT64_MAX;
    int64_t tightest = INT64_MAX;
    while (fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = 0;
        char *listed = strchr(line, ':'), *group = listed ? strchr(++listed, ':') : NULL;
        if (!group)
            continue;
        *group++ = 0;
        if (!*listed || is_listed(listed, controller))
            tightest =
                min_i64(tightest, tightest_above(root, *listed ? controller : "", group, read));
    }
    fclose(file);
    return tightest;
}

int64_t cgroup_processors(const char *root) {
    return find_limit(root, "cpu", read_processors);
}

int64_t cgroup_memory_bytes(const char *root) {
    return find_limit(root, "memory", read_memory);
}

int64_t cgroup_room_bytes(const char *root) {
    return find_limit(root, "memory", read_room);
}
