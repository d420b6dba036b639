// The limits of control groups, read from a folder that stands for the system's.
#include <string.h>
#include <sys/stat.h>

#include "base/cgroup.h"
#include "support/temporary.h"
#include "support/testing.h"

static void put(const char *root, const char *name, const char *contents) {
    test_path path = temporary_path(root, name);
    for (char *slash = path.string + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(path.string, 0700);
        *slash = '/';
    }
    temporary_write_text(root, name, contents);
}

TEST(without_groups_there_is_no_limit) {
    assert_int_equal(cgroup_processors(*state), INT64_MAX);
    put(*state, "proc/self/cgroup", "not a group\n0::/\n");
    put(*state, "sys/fs/cgroup/cpu.max", "max 100000\n");
    assert_int_equal(cgroup_processors(*state), INT64_MAX);
    assert_int_equal(cgroup_memory_bytes(*state), INT64_MAX);
}

TEST(the_tightest_group_above_counts) {
    put(*state, "proc/self/cgroup", "0::/user.slice/job\n");
    put(*state, "sys/fs/cgroup/user.slice/cpu.max", "250000 100000\n");
    put(*state, "sys/fs/cgroup/user.slice/memory.max", "max\n");
    put(*state, "sys/fs/cgroup/user.slice/job/cpu.max", "800000 100000\n");
    put(*state, "sys/fs/cgroup/user.slice/job/memory.max", "4096\n");
    assert_int_equal(cgroup_processors(*state), 3);
    assert_int_equal(cgroup_memory_bytes(*state), 4096);
}

TEST(version_1_in_a_container_that_is_told_the_path_on_its_host) {
    put(*state, "proc/self/cgroup",
        "5:cpuset:/other\n4:memory:/docker/a\n3:cpuacct,cpu:/docker/a\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
    put(*state, "sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "50000\n");
    put(*state, "sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "50000\n");
    put(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "8192\n");
    assert_int_equal(cgroup_processors(*state), INT64_MAX);
    put(*state, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(cgroup_processors(*state), 4);
    assert_int_equal(cgroup_memory_bytes(*state), 8192);
}

TEST(room_is_the_limit_less_what_cannot_be_dropped) {
    put(*state, "proc/self/cgroup", "0::/pod/job\n");
    put(*state, "sys/fs/cgroup/pod/job/memory.current", "700\n");
    assert_int_equal(cgroup_room_bytes(*state), INT64_MAX);
    put(*state, "sys/fs/cgroup/pod/job/memory.max", "1000\n");
    put(*state, "sys/fs/cgroup/pod/job/memory.stat",
        "anon 300\nfile 390\nshmem 40\ninactive_file 200\nactive_file 150\nslab_reclaimable 10\n");
    assert_int_equal(cgroup_room_bytes(*state), 660);
    put(*state, "sys/fs/cgroup/pod/memory.max", "5000\n");
    put(*state, "sys/fs/cgroup/pod/memory.current", "5100\n");
    assert_int_equal(cgroup_room_bytes(*state), 1);

    put(*state, "proc/self/cgroup", "4:memory:/\n");
    put(*state, "sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
    put(*state, "sys/fs/cgroup/memory/memory.usage_in_bytes", "900\n");
    put(*state, "sys/fs/cgroup/memory/memory.stat",
        "inactive_file 7\ntotal_inactive_file 200\ntotal_active_file 100\n");
    assert_int_equal(cgroup_room_bytes(*state), 400);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(without_groups_there_is_no_limit),
        cmocka_unit_test(the_tightest_group_above_counts),
        cmocka_unit_test(version_1_in_a_container_that_is_told_the_path_on_its_host),
        cmocka_unit_test(room_is_the_limit_less_what_cannot_be_dropped),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
