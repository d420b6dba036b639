// Names and settings, as huggingface_hub reads them.
#include "hub.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/c_locale.h"
#include "base/file.h"
#include "base/sizes.h"
#include "base/spelling.h"
#include "repository.h"

typedef struct hub_settings {
    char home[512], endpoint[1024], token[4096];
} hub_settings;

// NULL if it is empty.
static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

// ---- Names ----

static size_t name_length(const char *name) {
    size_t length =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._");
    return *name != '.' && length <= 96 ? length : 0;
}

static const char *past_host(const char *model) {
    static const char *const hosts[] = {"hf.co/", "huggingface.co/", "https://huggingface.co/"};
    for (int i = 0; i < COUNT_OF(hosts); i++)
        if (strncmp(model, hosts[i], strlen(hosts[i])) == 0)
            return model + strlen(hosts[i]);
    return model;
}

// A slip in the path of a file here is not worth asking the hub about.
static bool is_meant_as_path(const char *name) {
    char owner[100];
    snprintf(owner, sizeof owner, "%.*s", (int)strcspn(name, "/"), name);
    const char *ending = strrchr(name, '.');
    return file_is_folder(owner) || (ending && strcmp(ending, ".gguf") == 0);
}

static bool read_name(const char *model, repository *self) {
    const char *name = past_host(model);
    size_t owner = name_length(name);
    size_t rest = owner && name[owner] == '/' ? name_length(name + owner + 1) : 0;
    const char *end = name + owner + 1 + rest;
    struct stat facts;
    if (rest == 0 || (*end && (*end != ':' || !end[1])) || lstat(model, &facts) == 0)
        return false;
    self->type = *end ? end + 1 : NULL;
    string_append(self->name, sizeof self->name, "%.*s", (int)(end - name), name);
    return name != model || self->type || !is_meant_as_path(self->name);
}

// ---- Settings ----

// A variable that a service or a .env file sets may still have its ~.
static assay_status set_path(char *path, size_t capacity, const char *start, const char *rest,
                             assay_error *error) {
    bool is_at_home = strncmp(start, "~/", 2) == 0;
    if (is_at_home && !variable("HOME"))
        return REFUSE(error, "there is no cache, since neither HF_HOME nor HOME is set");
    int length = snprintf(path, capacity, "%s%s%s", is_at_home ? variable("HOME") : "",
                          start + is_at_home, rest);
    return (size_t)length < capacity ? ASSAY_OK : REFUSE(error, "the cache's path is too long");
}

static assay_status find_cache(repository *self, hub_settings *settings, assay_error *error) {
    const char *home = variable("HF_HOME"), *caches = variable("XDG_CACHE_HOME");
    const char *given = variable("HF_HUB_CACHE");
    given = given ? given : variable("HUGGINGFACE_HUB_CACHE");
    assay_status status = set_path(settings->home, sizeof settings->home,
                                   home     ? home
                                   : caches ? caches
                                            : "~/.cache",
                                   home ? "" : "/huggingface", error);
    char cache[768];
    TRY(given ? ASSAY_OK : status);
    TRY(set_path(cache, sizeof cache, given ? given : settings->home, given ? "" : "/hub", error));
    int owner = (int)strcspn(self->name, "/");
    string_append(self->folder, sizeof self->folder, "%s/models--%.*s--%s", cache, owner,
                  self->name, self->name + owner + 1);
    string_append(self->locks, sizeof self->locks, "%s/.locks%s", cache,
                  strrchr(self->folder, '/'));
    return ASSAY_OK;
}

// White space around it is dropped. Within it, that would let it add headers.
static assay_status read_token(hub_settings *self, assay_error *error) {
    char saved[sizeof self->token] = "", path[PATH_MAX] = "";
    const char *token = variable("HF_TOKEN");
    string_append(path, sizeof path, "%s/token", self->home);
    FILE *file = token || !*self->home ? NULL : fopen(path, "r");
    if (file) {
        saved[fread(saved, 1, sizeof saved - 1, file)] = '\0';
        fclose(file);
    }
    const char *name = token ? "HF_TOKEN" : path;
    token = token ? token : saved + byte_order_mark_bytes(saved, strlen(saved));
    token += strspn(token, " \t\r\n");
    size_t length = 0;
    while (token[length] > ' ' && token[length] < 0x7f)
        length++;
    if (token[length + strspn(token + length, " \t\r\n")] || length >= sizeof self->token)
        return REFUSE(error, "%s does not hold a token, which is one word", name);
    memcpy(self->token, token, length);
    return ASSAY_OK;
}

static assay_status read_endpoint(hub_settings *self, assay_error *error) {
    const char *given = variable("HF_ENDPOINT");
    given = given ? given : "https://huggingface.co";
    size_t length = strlen(given);
    while (length > 0 && (given[length - 1] == '/' || c_isspace(given[length - 1])))
        length--;
    string_append(self->endpoint, sizeof self->endpoint, "%.*s", (int)length, given);
    if (length < sizeof self->endpoint && (strncasecmp(self->endpoint, "https://", 8) == 0 ||
                                           strncasecmp(self->endpoint, "http://", 7) == 0))
        return ASSAY_OK;
    return REFUSE(error, "HF_ENDPOINT must be a URL that begins with https:// or http://");
}

static assay_status check_online(assay_error *error) {
    const char *offline = variable("HF_HUB_OFFLINE");
    bool is_offline = false;
    if (offline && !truth_find(offline, &is_offline))
        return REFUSE(error, "HF_HUB_OFFLINE must be 1 or 0, not '%s'", offline);
    return is_offline ? FAIL(error, ASSAY_ERROR_FILE, "HF_HUB_OFFLINE is set") : ASSAY_OK;
}

// ---- Finding it ----

static assay_status ask_hub(repository *self, hub_settings *settings, const char *revision,
                            assay_error *error) {
    TRY(read_endpoint(settings, error));
    TRY(read_token(settings, error));
    self->client = (http_client){.endpoint = settings->endpoint, .token = settings->token};
    TRY(http_open(&self->client, error));
    return repository_list_remote(self, revision, error);
}

// Other tools fetch only some of a repository's files. The rest come from the snapshot's own
// commit, so that they fit its weights and those are not fetched again.
static assay_status complete_settings(repository *self, hub_settings *settings,
                                      assay_error *error) {
    char doubtful[256] = "";
    repository_list_doubtful(self, doubtful, sizeof doubtful);
    if (!*doubtful)
        return ASSAY_OK;
    words commit = self->commit;
    assay_error cause;
    if (check_online(&cause) == ASSAY_OK &&
        ask_hub(self, settings, commit.string, &cause) == ASSAY_OK) {
        if (strcmp(commit.string, self->commit.string) == 0)
            return repository_get_settings(self, error);
        error_set(&cause, ASSAY_ERROR_FILE, "it answered for another commit");
    }
    fprintf(stderr,
            "assay: warning: %s may be missing files in the cache, and then its prompt or sampling "
            "is wrong: %s. The hub could not say which of them it has: %s\n",
            self->name, doubtful, cause.message);
    return ASSAY_OK;
}

static assay_status find_or_download(repository *self, hub_settings *settings, cache_path *model,
                                     assay_error *error) {
    TRY(find_cache(self, settings, error));
    TRY(repository_list_cached(self, error));
    if (repository_get_model(self, model, NULL) == ASSAY_OK)
        return complete_settings(self, settings, error);
    TRY(error_context(error, check_online(error), "it is not %sin the cache at %s",
                      json_object_size(self->files) > 0 ? "whole " : "", self->folder));
    TRY(ask_hub(self, settings, "main", error));
    TRY(repository_get_model(self, model, error));
    return repository_set_main(self, error);
}

assay_status hub_locate(const char *model, char path[PATH_MAX], assay_error *error) {
    repository self = {0};
    if (!read_name(model, &self))
        return snprintf(path, PATH_MAX, "%s", model) < PATH_MAX
                   ? ASSAY_OK
                   : REFUSE(error, "the model's path is too long");
    hub_settings settings = {0};
    cache_path found = {""};
    assay_status status = find_or_download(&self, &settings, &found, error);
    memcpy(path, found.string, PATH_MAX);
    http_close(&self.client);
    json_decref(self.files);
    return error_context(error, status, "%s", model);
}
