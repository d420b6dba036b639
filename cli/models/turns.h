// The user's side of a chat: turns and commands, from a terminal or from a pipe.
#pragma once

#include "base/text.h"

typedef enum turn_kind {
    TURN_TEXT,
    TURN_CLEAR,
    TURN_THINK,
    TURN_NO_THINK,
    TURN_UNKNOWN_COMMAND,
    TURN_BYE,
} turn_kind;

typedef struct turn_reader {
    bool is_terminal, has_editor;
} turn_reader;

turn_reader turns_open(void);
void turns_close(turn_reader *self);

// Passes over empty lines. The end of the input is TURN_BYE.
assay_status turns_read(turn_reader *self, turn_kind *kind, text *turn, assay_error *error);
