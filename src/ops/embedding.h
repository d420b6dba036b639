// The numbering of embedding's axes, operands and parameters.
#pragma once

#include "ops/op.h"

enum { EMBEDDING_ROWS, EMBEDDING_VOCAB, EMBEDDING_DIM };
enum { EMBEDDING_TABLE, EMBEDDING_IDS, EMBEDDING_OUT };
enum { EMBEDDING_SCALE };
