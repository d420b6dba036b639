// libFuzzer's way in: `fuzzer --target=NAME CORPUS [-FLAG ...]`, from the project's folder. The
// seeds are written to the corpus first. With a file in place of the corpus, it replays that.
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/hash.h"
#include "fuzz/targets.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

static const fuzz_target *target;
static void *folder;

static void remove_folder(void) {
    temporary_teardown(&folder);
}

static void save_seed(span seed, void *corpus) {
    char name[32];
    snprintf(name, sizeof name, "seed-%016" PRIx64, hash_bytes(HASH_START, seed.data, seed.length));
    write_input(corpus, name, seed);
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    const char *wanted = *count > 2 ? strchr((*arguments)[1], '=') : NULL;
    for (const fuzz_target *const *next = fuzz_targets; *next; next++) {
        if (!wanted)
            puts((*next)->name);
        else if (strcmp((*next)->name, wanted + 1) == 0)
            target = *next;
    }
    if (!wanted)
        exit(0);
    setenv("CMOCKA_TEST_ABORT", "1", true); // so that libFuzzer keeps the input of a failed test
    REQUIRE(target, "there is no target %s", wanted + 1);
    REQUIRE(temporary_setup(&folder) == 0 && atexit(remove_folder) == 0, "no temporary folder");
    char *corpus = (*arguments)[2];
    struct stat facts;
    if (stat(corpus, &facts) == 0 && S_ISDIR(facts.st_mode))
        target->make_seeds(&(seeding){folder, save_seed, corpus});
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    assay_error error;
    fuzz_run(target, folder, (span){(const char *)data, bytes}, &error);
    return 0;
}
