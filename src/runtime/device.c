#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/machine.h"
#include "base/sizes.h"
#include "ops/problem.h"
#include "runtime/backend.h"
#include "runtime/cache.h"

const char *assay_version(void) {
    return ASSAY_VERSION;
}

assay_device_info device_info_new(const backend *self, int index) {
    assay_device_info info = {0};
    snprintf(info.backend, sizeof info.backend, "%s", self->name);
    snprintf(info.id, sizeof info.id, index < 0 ? "%s" : "%s:%d", self->name, index);
    return info;
}

// Holds emulated devices back, because they rank below the CPU that runs them.
typedef struct ranking {
    assay_device_visitor *visit;
    void *user;
    int emulated_count;
    assay_device_info emulated[4];
} ranking;

static void rank_device(const assay_device_info *info, void *user) {
    ranking *self = user;
    if (!info->is_emulated)
        self->visit(info, self->user);
    else if (self->emulated_count < COUNT_OF(self->emulated))
        self->emulated[self->emulated_count++] = *info;
}

void assay_device_list(assay_device_visitor *visit, void *user) {
    ranking order = {visit, user};
    for (int i = 0; backends[i] && visit; i++)
        backends[i]->list(rank_device, &order);
    for (int i = 0; i < order.emulated_count && visit; i++)
        visit(&order.emulated[i], user);
}

// Records only ever save time, so bad ones are worth a warning and no more.
static void read_records(assay_device *self, const char *folder) {
    assay_error error;
    records_locate(&self->records, folder, &self->info);
    if (records_load(&self->records, &error) != ASSAY_OK)
        string_append(self->info.warning, sizeof self->info.warning,
                      "the tuning records are ignored: %s", error.message);
}

static assay_device *open_on(const backend *backend, int index, const assay_device_options *options,
                             assay_error *error) {
    assay_device *self = calloc(1, sizeof *self);
    if (!self) {
        (void)FAIL_NO_MEMORY(error);
        return NULL;
    }
    self->backend = backend;
    self->references = 1;
    pthread_mutex_init(&self->profile_lock, NULL);
    cache_locate(options->cache_directory, self->cache_directory, sizeof self->cache_directory);
    if (backend->open(self, index, options, error) != ASSAY_OK) {
        assay_device_close(self);
        return NULL;
    }
    read_records(self, options->tuning_directory);
    return self;
}

// BACKEND or BACKEND:INDEX.
static assay_status parse_id(const char *id, const backend **backend, int *index,
                             assay_error *error) {
    size_t length = strcspn(id, ":");
    const char *number = id[length] ? id + length + 1 : "0";
    size_t digits = strspn(number, "0123456789");
    char names[64] = "";
    for (int i = 0; backends[i]; i++) {
        *backend = backends[i];
        string_append_item(names, sizeof names, backends[i]->name);
        if (strlen(backends[i]->name) != length || strncmp(backends[i]->name, id, length) != 0)
            continue;
        if (digits == 0 || digits > 6 || number[digits])
            return FAIL(error, ASSAY_ERROR_ARGUMENT, "in device '%s', '%s' is not an index", id,
                        number);
        *index = (int)strtol(number, NULL, 10);
        return ASSAY_OK;
    }
    return FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device '%s'; the back ends are %s", id, names);
}

typedef struct search {
    const assay_device_options *options;
    assay_error *error;
    assay_device *found;
    char warning[sizeof((assay_device_info){0}.warning)];
} search;

static void try_device(const assay_device_info *info, void *user) {
    search *self = user;
    if (self->found || info->is_emulated)
        return;
    const backend *backend = NULL;
    int index;
    if (!*info->unavailable && parse_id(info->id, &backend, &index, self->error) == ASSAY_OK)
        self->found = open_on(backend, index, self->options, self->error);
    if (self->found && backend->vouch && backend->vouch(self->found, self->error) != ASSAY_OK) {
        assay_device_close(self->found);
        self->found = NULL;
    }
    if (!self->found && info->is_gpu && !*self->warning)
        string_append(self->warning, sizeof self->warning, "%s was passed over: %s", info->name,
                      *info->unavailable ? info->unavailable : self->error->message);
}

static assay_device *open_device(const assay_device_options *given, assay_error *error) {
    if (given && CHECK_STRUCT_SIZE(assay_device_options, given->size, error) != ASSAY_OK)
        return NULL;
    assay_device_options options = given ? *given : (assay_device_options){0};
    if (options.id) {
        const backend *backend;
        int index;
        bool known = parse_id(options.id, &backend, &index, error) == ASSAY_OK;
        return known ? open_on(backend, index, &options, error) : NULL;
    }
    search best = {.options = &options, .error = error ? error : &(assay_error){0}};
    for (int i = 0; backends[i] && !best.found; i++) // listing loads drivers, so stop early
        backends[i]->list(try_device, &best);
    if (best.found && *best.warning)
        memcpy(best.found->info.warning, best.warning, sizeof best.warning);
    return best.found;
}

assay_device *assay_device_open(const assay_device_options *options, assay_error *error) {
    double start_us = clock_us();
    assay_device *self = open_device(options, error);
    if (self)
        self->profile.open_us = clock_us() - start_us;
    return self;
}

const variant *backend_variants(const backend *self, const op *op) {
    static const variant none[1];
    const variant *list = self->variants[op_kind(op)];
    return list ? list : none;
}

void device_account(assay_device *self, assay_device_profile cost) {
    pthread_mutex_lock(&self->profile_lock);
    self->profile.kernels++;
    self->profile.cache_hits += cost.cache_hits;
    self->profile.source_bytes += cost.source_bytes;
    self->profile.assemble_us += cost.assemble_us;
    self->profile.compile_us += cost.compile_us;
    self->profile.pipeline_us += cost.pipeline_us;
    pthread_mutex_unlock(&self->profile_lock);
}

void device_warn(assay_device *self, const char *message) {
    char *warning = self->info.warning;
    pthread_mutex_lock(&self->profile_lock);
    string_append(warning, sizeof self->info.warning, "%s%s", *warning ? ". Also, " : "", message);
    pthread_mutex_unlock(&self->profile_lock);
}

const char *device_news(const assay_device *self, size_t *seen) {
    const char *news = self ? self->info.warning + *seen : "";
    *seen += strlen(news);
    return news + strspn(news, ". ");
}

assay_status assay_device_read_profile(assay_device *device, assay_device_profile *profile,
                                       assay_error *error) {
    if (!device || !profile)
        return REFUSE(error, "the %s is NULL", device ? "profile" : "device");
    TRY(CHECK_STRUCT_SIZE(assay_device_profile, profile->size, error));
    pthread_mutex_lock(&device->profile_lock);
    *profile = device->profile;
    pthread_mutex_unlock(&device->profile_lock);
    profile->size = sizeof *profile;
    return ASSAY_OK;
}

assay_device *device_retain(assay_device *self) {
    self->references++;
    return self;
}

void assay_device_close(assay_device *device) {
    if (!device || --device->references > 0)
        return;
    device->backend->close(device);
    records_free(&device->records);
    pthread_mutex_destroy(&device->profile_lock);
    free(device);
}

const assay_device_info *assay_device_describe(const assay_device *device) {
    return device ? &device->info : NULL;
}

uint64_t assay_device_free_bytes(assay_device *device) {
    if (!device)
        return 0;
    if (device->backend->free_bytes)
        return device->backend->free_bytes(device);
    if (device->info.is_cpu || device->info.is_emulated)
        return (uint64_t)machine_room_bytes();
    return device->info.memory_is_unknown ? UINT64_MAX : device->info.memory_bytes;
}

assay_status assay_device_adopt_stream(assay_device *device, void *stream, assay_error *error) {
    if (!device)
        return FAIL(error, ASSAY_ERROR_ARGUMENT, "the device is NULL");
    if (!device->backend->adopt_stream)
        return FAIL(error, ASSAY_ERROR_UNSUPPORTED, "%s has no streams", device->info.id);
    device->backend->adopt_stream(device, stream);
    return ASSAY_OK;
}
