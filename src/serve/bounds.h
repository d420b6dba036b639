// What a client may ask of the server. docs/serving.md states each of these.
#pragma once

enum {
    MOST_BODY_BYTES = 8 << 20,
    MOST_ARRIVING_BYTES = 256 << 20, // of all the bodies that have not been parsed yet
    MOST_NESTING = 64,               // of arrays and objects
    MOST_CHOICES = 128,              // `n`, times the number of prompts
    MOST_STOPS = 32,
    MOST_STOP_BYTES = 1024,
    MOST_TOOL_NAME_BYTES = 128,
    MOST_TOOL_BYTES = 4 << 20, // times `n`, since each choice keeps a tree of them

    USUAL_CONNECTIONS = 3072, // with SPARE_CONNECTIONS, within the 4,096 files of older systems
    USUAL_QUEUE = 2048,       // choices, running or waiting
    SPARE_CONNECTIONS = 512,  // that are accepted past the limit, only to be told so

    MOST_IDLE_SECONDS = 120, // of a client that neither sends nor reads
};
