#include "support/outputs.h"

#include "base/hash.h"
#include "harness/bench/timer.h"
#include "support/testing.h"

uint64_t hash_of_outputs(checker *checker, subject subject) {
    assay_error error;
    chain chain = chain_of_one(checker);
    ASSERT_OK(launch_subjects_once(&chain, LAUNCH_DIRECT, &subject, 1, &error), &error);
    REQUIRE(subject_is_passing(&subject), "%s: %s", subject.variant->name, subject.verdict.message);
    uint64_t hash = HASH_START;
    FOR_EACH (i, checker->test_case.op->operands)
        if (checker->first[i])
            hash = hash_bytes(hash, checker->first[i],
                              (size_t)view_count(&checker->layout.plain[i]) * sizeof(float));
    return hash;
}
