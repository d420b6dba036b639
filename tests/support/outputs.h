// Comparing the bits of two runs.
#pragma once

#include "harness/check/checker.h"

// Runs a subject, which must pass, on the checker's inputs. Those are the same on every call.
uint64_t hash_of_outputs(checker *checker, subject subject);
