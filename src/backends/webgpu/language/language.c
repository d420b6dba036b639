#include "backends/webgpu/language/scan.h"
#include "backends/webgpu/language/wgsl.h"

static assay_status compile(assay_device *device, text *code, custom_launch *launch,
                            assay_error *error) {
    TRY(wgsl_zero_workgroup(code, launch->entry, error));
    custom_launch declared = *launch;
    TRY(wgsl_declare(&declared, error));
    return custom_compile(device, &declared, error);
}

static assay_status bind(text *code, custom_launch *launch, assay_error *error) {
    TRY(wgsl_bind(launch, error));
    return wgsl_share_scratch(code, launch, error);
}

static const char *refuse(const custom_launch *launch, const capabilities *device) {
    if (wgsl_workgroup_bytes(text_string(&launch->source->text), launch->entry) >
        device->shared_bytes)
        return "needs more workgroup memory than the device has";
    for (int i = 0; i < launch->argument_count; i++)
        if (launch->arguments[i].bytes > device->binding_bytes)
            return "has a tensor above the device's largest binding";
    return NULL;
}

static const language_hints hints = {
    .has_loops = wgsl_has_loops,
    .unroll_loops = wgsl_unroll_loops,
    .report_cut_loops = wgsl_report_cut_loops,
    .uses_subgroups = wgsl_uses_subgroups,
    .replace_subgroup_size = wgsl_replace_subgroup_size,
};

const language wgsl_language = {
    .name = "WGSL",
    .ending = ".wgsl",
    .binds_scales_apart = true,
    .most_groups_across = UINT16_MAX,
    .tanh_error = 1e-5,
    .sine_error = 0x1p-11,
    .adapt = wgsl_adapt,
    .find_entry = wgsl_check_entry,
    .compile = compile,
    .write_starter = wgsl_write_starter,
    .bind = bind,
    .refuse = refuse,
    .prepare_entry = wgsl_zero_workgroup,
    .hide_guards = wgsl_hide_guards,
    .hints = &hints,
};
