// assay devices
#include <stdio.h>

#include "base/text.h"
#include "cli.h"

static void print_device(const assay_device_info *info, void *user) {
    bool *has_default = user;
    if (*info->unavailable) {
        printf("%-8s %s%sunavailable: %s\n", info->id, info->name, *info->name ? " is " : "",
               info->unavailable);
        return;
    }
    printf("%-8s %s%s\n", info->id, info->name, *has_default ? "" : " (the default)");
    if (info->compute_units == 0) // and the rest is not known either
        printf("%-8s %s\n", "", info->details);
    else
        printf("%-8s %s; %d %s, %s of memory, %s of cache\n", "", info->details,
               info->compute_units, info->is_gpu ? "multiprocessors" : "threads",
               bytes_in_words((double)info->memory_bytes).string,
               bytes_in_words((double)info->cache_bytes).string);
    *has_default = true;
}

assay_status command_devices(const options *options, bool *any_failed, assay_error *error) {
    (void)options;
    *any_failed = false;
    bool has_default = false;
    assay_device_list(print_device, &has_default);
    return has_default ? ASSAY_OK : FAIL(error, ASSAY_ERROR_NO_DEVICE, "no device can be used");
}
