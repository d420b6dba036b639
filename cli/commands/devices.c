// assay devices
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "cli.h"

static void print_device(const assay_device_info *info, void *user) {
    const assay_device_info *usual = user;
    if (*info->unavailable) {
        printf("%-8s %s%sunavailable: %s\n", info->id, info->name, *info->name ? " is " : "",
               info->unavailable);
        return;
    }
    printf("%-8s %s%s\n", info->id, info->name,
           strcmp(info->id, usual->id) == 0 ? " (the default)" : "");
    if (info->compute_units == 0) // and the rest is not known either
        printf("%-8s %s\n", "", info->details);
    else
        printf("%-8s %s; %d %s, %s of memory, %s of cache\n", "", info->details,
               info->compute_units, info->is_gpu ? "multiprocessors" : "threads",
               bytes_in_words((double)info->memory_bytes).string,
               bytes_in_words((double)info->cache_bytes).string);
}

assay_status command_devices(const options *options, bool *any_failed, assay_error *error) {
    (void)options;
    *any_failed = false;
    assay_device *usual = assay_device_open(NULL, NULL); // which need not be the first listed
    assay_device_info info = usual ? *assay_device_describe(usual) : (assay_device_info){0};
    assay_device_close(usual);
    assay_device_list(print_device, &info);
    if (*info.warning)
        fprintf(stderr, "assay: warning: %s\n", info.warning);
    return *info.id ? ASSAY_OK : FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device can be used");
}
