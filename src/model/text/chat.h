// Chat formats. A model's Jinja template is not run. It is searched for the markers of a format
// that is known, and for the few ways in which models vary that format.
#pragma once

#include "model/text/vocabulary.h"

typedef enum chat_marker { TURN_START, ROLE_END, TURN_END, MARKER_COUNT } chat_marker;

// A turn is: TURN_START, the role, any ROLE_END, `after_role`, the text, TURN_END, `after_turn`.
typedef struct chat_format {
    const char *name;
    const char *markers[MARKER_COUNT];
    const char *after_role, *after_turn;
    const char *assistant;
    bool trims_text;
    bool has_two_roles; // they alternate, and a system prompt opens the user's first turn
} chat_format;

typedef enum chat_date { DATE_NONE, DATE_FIXED, DATE_TODAY } chat_date;

typedef struct chat_style {
    const chat_format *format; // NULL: none
    int32_t markers[MARKER_COUNT];
    text default_system;
    chat_date date;      // Llama 3.1 and later open every system prompt with dates
    bool begins_text;    // with the beginning-of-text token
    bool drops_thoughts; // from earlier answers
    bool opens_thought;  // the answer begins inside <think>
} chat_style;

// `source` is the template, and may be empty. The markers become control tokens.
assay_status chat_detect(chat_style *self, vocabulary *tokens, span source, assay_error *error);
