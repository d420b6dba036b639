#pragma once

enum { MOST_WORDS = 64 };

typedef struct word_list {
    const char *words[MOST_WORDS];
    int count;
} word_list;
