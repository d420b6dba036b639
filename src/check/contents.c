#include "check/contents.h"

#include "base/hash.h"

static double draw(const contents *self, uint64_t bits) {
    const double first = self->numbers[0], second = self->numbers[1];
    switch (self->kind) {
    case CONTENTS_NORMAL: return first + second * random_normal(bits);
    case CONTENTS_UNIFORM: return first + (second - first) * random_uniform(bits);
    case CONTENTS_INDEX: return (double)(bits % (uint64_t)first);
    default: return first;
    }
}

void contents_fill(const contents *self, uint64_t seed, float *values, int64_t count) {
    if (self->kind == CONTENTS_UNSTATED || self->kind == CONTENTS_FILE)
        return;
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)draw(self, random_at(seed, (uint64_t)i));
}
