// Reading a line from a terminal, with libedit's editing and history. A paste is one line, whatever
// line ends it has. The library is loaded at run time, so that the command starts without it.
#pragma once

#include "base/text.h"

typedef enum line_event { LINE_ENTERED, LINE_CANCELLED, LINE_ENDED } line_event;

// There is one editor, which prompts on standard error. Closing does nothing unless it is open.
assay_status editor_open(assay_error *error);
void editor_close(void);

// Appends the line, with its end. Ctrl-C cancels it, and Ctrl-D on an empty line ends the input.
line_event editor_read(const char *prompt, text *line);
void editor_remember(const char *line);
