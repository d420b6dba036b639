// The fault of hazard.h: that it is found and mended, and on Hopper that this cures it.
#include <stdlib.h>

#include "backends/cuda/cuda.h"
#include "backends/cuda/elf.h"
#include "backends/cuda/hazard.h"
#include "support/testing.h"

typedef struct tiny_cubin {
    elf_header header;
    elf_section section;
    uint64_t code[3][2];
} tiny_cubin;

// The three instructions of hazard.h, five cycles apart.
static tiny_cubin faulty(void) {
    tiny_cubin file = {
        {"\177ELF", .sections_offset = offsetof(tiny_cubin, section), .section_count = 1},
        {.flags = ELF_EXECUTABLE, .offset = offsetof(tiny_cubin, code), .bytes = sizeof file.code},
        {{0x0000000000107805, 0x000fe4000001ff00},
         {0x000000040f100825, 0x000fc600078e0012},
         {0x000000ff1000720c, 0x000fc80003f05070}}};
    return file;
}

static void assert_left_alone(tiny_cubin file) {
    tiny_cubin before = file;
    assert_int_equal(cubin_mend_hazards(&file, sizeof file), 0);
    assert_memory_equal(&file, &before, sizeof file);
}

TEST(the_clearing_waits_the_missing_cycle_and_nothing_else_changes) {
    const uint64_t cycle = 1ULL << 41, unconditional = 0x7000;
    tiny_cubin file = faulty(), expected = faulty();
    expected.code[0][1] += cycle;
    assert_int_equal(cubin_mend_hazards(&file, sizeof file), 1);
    assert_memory_equal(&file, &expected, sizeof file);
    assert_left_alone(file);

    file = faulty();
    file.code[1][0] |= unconditional;
    assert_left_alone(file);
    file = faulty();
    file.section.bytes -= sizeof *file.code;
    assert_left_alone(file);
    file = faulty();
    file.section.flags = 0; // data that looks like code
    assert_left_alone(file);
}

// With CUDA 13.0 and no mending, it counts a pointer that is always null as one that is not.
static const char counter[] =
    "extern \"C\" __global__ void count(int *values) {\n"
    "    float *base = ((float **)values)[threadIdx.x] + 1;\n"
    "    int has = values[threadIdx.x], at = values[32 + threadIdx.x], seen = 0;\n"
    "#pragma unroll 1\n"
    "    for (int i = 0; i < 1000; i += 1 + (at == 12345)) {\n"
    "        float *p = nullptr;\n"
    "        if (has) { p = base + at; asm volatile(\"\" : \"+l\"(p)); }\n"
    "        if (p) asm volatile(\"pmevent 1; add.s32 %0, %0, 1;\" : \"+r\"(seen));\n"
    "        asm volatile(\"add.u64 %0, %0, %1;\" : \"+l\"(p) : \"l\"(base));\n"
    "        at += __shfl_xor_sync(~0u, int(size_t(p) >> 32) | int(size_t(p)), 1);\n"
    "    }\n"
    "    values[threadIdx.x] = seen;\n"
    "}\n";

static int32_t run_counter(assay_device *device, const cubin *code) {
    assay_error error;
    int32_t values[2 * WARP] = {0};
    assay_buffer *buffer = assay_buffer_new(device, sizeof values, &error);
    ASSERT_OK(assay_buffer_write(buffer, 0, values, sizeof values, &error), &error);
    cuda_device *gpu = cuda_enter(device);
    CUmodule module;
    CUfunction function;
    ASSERT_OK(CUDA_CALL(&gpu->driver, &error, cuModuleLoadData, &module, code->data), &error);
    ASSERT_OK(CUDA_CALL(&gpu->driver, &error, cuModuleGetFunction, &function, module, "count"),
              &error);
    ASSERT_OK(cuda_launch(device, &(dispatch){.groups = 1, .threads = WARP}, function,
                          (void *[]){&buffer->address}, gpu->stream, false, &error),
              &error);
    ASSERT_OK(assay_buffer_read(buffer, 0, values, sizeof values, &error), &error);
    gpu->driver.cuModuleUnload(module);
    cuda_leave(gpu, ASSAY_OK);
    assay_buffer_free(buffer);
    return values[0];
}

TEST(on_hopper_a_null_pointer_stays_null) {
    assay_error error;
    assay_device *device = assay_device_open(ASSAY_DEVICE(.id = "cuda"), NULL);
    if (!device || device->capabilities.architecture != 90) {
        assay_device_close(device);
        skip();
        return;
    }
    cubin code;
    ASSERT_OK(
        cuda_compile(&((cuda_device *)device->state)->compiler, counter, 90, "", &code, &error),
        &error);
    print_message("unmended, it is taken for another %d times\n", run_counter(device, &code));
    cubin_mend_hazards(code.data, code.bytes);
    assert_int_equal(run_counter(device, &code), 0);
    free(code.data);
    assay_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_clearing_waits_the_missing_cycle_and_nothing_else_changes),
        cmocka_unit_test(on_hopper_a_null_pointer_stays_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
