// Errors, sizes, strings and files.
#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/library.h"
#include "base/sizes.h"
#include "base/text.h"
#include "support/temporary.h"
#include "support/testing.h"

TEST(an_error_is_one_line_whatever_it_quotes) {
    assay_error error;
    assay_status status = FAIL(&error, ASSAY_ERROR_FILE, "bad %s", "a\nb\r\x1b[0m\x7f");
    assert_int_equal(error_context(&error, status, "in\t%d", 3), ASSAY_ERROR_FILE);
    assert_string_equal(error.message, "in 3: bad a b  [0m ");

    assert_int_equal(error_context(&error, ASSAY_OK, "unused"), ASSAY_OK);
    assert_string_equal(error.message, "in 3: bad a b  [0m ");
    assert_int_equal(error_context(NULL, FAIL_NO_MEMORY(NULL), "unused"), ASSAY_ERROR_MEMORY);
}

TEST(a_long_context_leaves_room_for_the_cause) {
    char path[3000] = {0};
    memset(path, 'x', sizeof path - 1);
    assay_error error;
    ASSERT_FAILS(error_context(&error, FAIL_NO_MEMORY(&error), "%s", path), &error,
                 ASSAY_ERROR_MEMORY, "x: out of host memory");
}

TEST(sizes_saturate) {
    assert_int_equal(saturating_mul(GIB, GIB), INT64_C(1) << 60);
    assert_int_equal(saturating_mul(GIB * GIB, 8), INT64_MAX);
    assert_int_equal(saturating_add(INT64_MAX, 1), INT64_MAX);
    assert_true(range_fits(6, 4, 10) && range_fits(10, 0, 10));
    assert_false(range_fits(7, 4, 10) || range_fits(11, 0, 10) || range_fits(2, UINT64_MAX, 10));
}

// Cache keys and replayed seeds depend on these never changing.
TEST(hashes_are_the_standard_ones) {
    assert_int_equal(hash_bytes(HASH_START, "a", 1), UINT64_C(0xaf63dc4c8601ec8c));
    assert_int_equal(random_at(0, 0), UINT64_C(0xe220a8397b1dcdaf));
    assert_int_not_equal(hash_string(hash_string(HASH_START, "ab"), "c"),
                         hash_string(hash_string(HASH_START, "a"), "bc"));
}

TEST(text_grows_and_fixed_strings_are_cut) {
    text grown = {0};
    assert_string_equal(text_string(&grown), "");
    for (int i = 0; i < 1000; i++)
        text_add(&grown, "%03d", i);
    assert_int_equal(grown.length, 3000);
    assert_string_equal(text_string(&grown) + 2994, "998999");
    text_free(&grown);

    char fixed[8] = "";
    for (int i = 0; i < 3; i++)
        string_append_item(fixed, sizeof fixed, "abc");
    assert_string_equal(fixed, "abc, ab");
    assert_string_equal(bytes_in_words(512).string, "512 B");
    assert_string_equal(bytes_in_words(1.5 * GIB).string, "1.5 GiB");
}

TEST(a_library_names_the_function_that_it_lacks) {
    const library_symbol symbols[] = {{"fabs", 0}, {"no_such_function", sizeof(void *)}};
    double (*functions[2])(double);
    assay_error error;
    ASSERT_OK(library_load("libm.so.6", symbols, 1, functions, &error), &error);
    assert_true(functions[0](-2) == 2);
    ASSERT_FAILS(library_load("libm.so.6", symbols, 2, functions, &error), &error,
                 ASSAY_ERROR_NO_DEVICE, "lacks no_such_function");
    ASSERT_FAILS(library_load("libabsent.so", symbols, 1, functions, &error), &error,
                 ASSAY_ERROR_NO_DEVICE, "libabsent.so");
}

// ---- Files ----

static void assert_contents(const char *path, const char *expected) {
    mapped_file file;
    assay_error error;
    ASSERT_OK(file_map(path, &file, &error), &error);
    assert_int_equal(file.bytes, strlen(expected));
    assert_memory_equal(file.data, expected, file.bytes);
    file_unmap(&file);
}

static int count_files(const char *path) {
    DIR *folder = opendir(path);
    REQUIRE(folder, "cannot list %s", path);
    int count = -2; // . and ..
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

TEST(a_failed_replacement_keeps_the_old_file) {
    test_path path = temporary_write_text(*state, "kept", "old");
    int files = count_files(*state);

    // A limit on the size of files stands in for a disk that fills up halfway.
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max}), 0);
    assay_error error;
    assay_status status = file_replace(path.string, "new contents", 12, &error);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);

    ASSERT_FAILS(status, &error, ASSAY_ERROR_FILE, "kept: File too large");
    assert_contents(path.string, "old");
    assert_int_equal(count_files(*state), files);
}

TEST(a_replacement_follows_links_and_keeps_permissions) {
    test_path target = temporary_write_text(*state, "target", "old");
    test_path link = temporary_path(*state, "link");
    assert_int_equal(symlink("target", link.string), 0);
    assert_int_equal(chmod(target.string, 0600), 0);
    assay_error error;
    ASSERT_OK(file_replace(link.string, "new", 3, &error), &error);
    assert_contents(target.string, "new");
    struct stat facts;
    assert_int_equal(stat(target.string, &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
}

TEST(a_pipe_is_written_directly_and_never_mapped) {
    test_path path = temporary_path(*state, "pipe");
    assert_int_equal(mkfifo(path.string, 0600), 0);
    assay_error error;
    mapped_file file;
    ASSERT_FAILS(file_map(path.string, &file, &error), &error, ASSAY_ERROR_FILE, "not a regular");
    ASSERT_OK(file_check_writable(path.string, &error), &error);

    int reader = open(path.string, O_RDONLY | O_NONBLOCK);
    ASSERT_OK(file_replace(path.string, "data", 4, &error), &error);
    char received[8] = "";
    assert_int_equal(read(reader, received, sizeof received), 4);
    assert_string_equal(received, "data");
    close(reader);
}

TEST(a_path_is_writable_once_its_folders_exist) {
    test_path folder = temporary_path(*state, "a/b"), path = temporary_path(*state, "a/b/file");
    assay_error error;
    ASSERT_FAILS(file_check_writable(path.string, &error), &error, ASSAY_ERROR_FILE, "a/b/file");
    ASSERT_OK(file_make_folders(folder.string, &error), &error);
    ASSERT_OK(file_make_folders(folder.string, &error), &error);
    ASSERT_OK(file_check_writable(path.string, &error), &error);
    assert_int_equal(count_files(folder.string), 0);
    ASSERT_FAILS(file_check_writable(folder.string, &error), &error, ASSAY_ERROR_FILE, "directory");
    ASSERT_FAILS(file_replace("", "x", 1, &error), &error, ASSAY_ERROR_FILE, "cannot write");
}

TEST(a_file_does_not_pass_for_a_folder) {
    test_path path = temporary_write_text(*state, "plain", "");
    assay_error error;
    ASSERT_FAILS(file_make_folders(path.string, &error), &error, ASSAY_ERROR_FILE, "cannot create");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_is_one_line_whatever_it_quotes),
        cmocka_unit_test(a_long_context_leaves_room_for_the_cause),
        cmocka_unit_test(sizes_saturate),
        cmocka_unit_test(hashes_are_the_standard_ones),
        cmocka_unit_test(text_grows_and_fixed_strings_are_cut),
        cmocka_unit_test(a_library_names_the_function_that_it_lacks),
        cmocka_unit_test(a_failed_replacement_keeps_the_old_file),
        cmocka_unit_test(a_replacement_follows_links_and_keeps_permissions),
        cmocka_unit_test(a_pipe_is_written_directly_and_never_mapped),
        cmocka_unit_test(a_path_is_writable_once_its_folders_exist),
        cmocka_unit_test(a_file_does_not_pass_for_a_folder),
    };
    return cmocka_run_group_tests(tests, temporary_setup, temporary_teardown);
}
