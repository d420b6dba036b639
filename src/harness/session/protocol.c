#include "harness/session/protocol.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/hash.h"
#include "base/sizes.h"
#include "harness/kernel_file/tuning.h"

greeting greeting_of_this_build(void) {
    const size_t sizes[] = {sizeof(session_options), sizeof(request), sizeof(report),
                            sizeof(task_report)};
    greeting self = {.layout = hash_bytes(HASH_START, sizes, sizeof sizes)};
    string_append(self.version, sizeof self.version, "%s", assay_version());
    return self;
}

uint64_t kernel_case_fingerprint(const kernel_case *kernel) {
    text identity = {0};
    kernel_point_key(kernel->file, &kernel->point, &identity);
    kernel_point_tuning(&kernel->point, &identity);
    uint64_t hash = hash_string(HASH_START, text_string(&identity));
    text_free(&identity);
    return hash;
}

bool channel_send(int channel, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t sent = send(channel, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return false;
        done += sent > 0 ? (size_t)sent : 0;
    }
    return true;
}

bool channel_receive(int channel, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got = recv(channel, (char *)data + done, bytes - done, 0);
        if (got == 0 || (got < 0 && errno != EINTR))
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

// ---- Options: the struct, and then each string that is not NULL, after its length ----

enum { MOST_STRINGS = 4 * MOST_WORDS + 12 };

typedef struct string_places {
    const char **places[MOST_STRINGS];
    int count;
} string_places;

static void list_words(word_list *list, string_places *found) {
    for (int i = 0; i < list->count; i++)
        found->places[found->count++] = &list->words[i];
}

static string_places list_strings(session_options *options) {
    const char **singles[] = {
        &options->suite,
        &options->python,
        &options->dump,
        &options->problem,
        &options->command,
        &options->device.id,
        &options->device.cache_directory,
        &options->device.tuning_directory,
    };
    string_places found = {.count = COUNT_OF(singles)};
    memcpy((void *)found.places, (const void *)singles, sizeof singles);
    list_words(&options->subjects, &found);
    list_words(&options->settings, &found);
    list_words(&options->inputs, &found);
    list_words(&options->peers, &found);
    return found;
}

bool options_send(int channel, const session_options *options) {
    session_options sent = *options;
    sent.callback = NULL;
    sent.answerer = NULL;
    string_places strings = list_strings(&sent);
    bool is_whole = channel_send(channel, &sent, sizeof sent);
    for (int i = 0; i < strings.count && is_whole; i++) {
        const char *next = *strings.places[i];
        size_t length = next ? strlen(next) : 0;
        is_whole = !next || (channel_send(channel, &length, sizeof length) &&
                             channel_send(channel, next, length));
    }
    return is_whole;
}

// NULL on failure.
static char *receive_string(int channel) {
    size_t length;
    char *string = channel_receive(channel, &length, sizeof length) ? calloc(length + 1, 1) : NULL;
    if (string && channel_receive(channel, string, length))
        return string;
    free(string);
    return NULL;
}

bool options_receive(int channel, session_options *options) {
    bool is_whole = channel_receive(channel, options, sizeof *options);
    if (!is_whole)
        *options = (session_options){0};
    string_places strings = list_strings(options);
    for (int i = 0; i < strings.count; i++) {
        if (!*strings.places[i])
            continue;
        *strings.places[i] = is_whole ? receive_string(channel) : NULL;
        is_whole = *strings.places[i] != NULL;
    }
    return is_whole;
}

void options_free_received(session_options *options) {
    string_places strings = list_strings(options);
    for (int i = 0; i < strings.count; i++)
        free((void *)*strings.places[i]);
}
