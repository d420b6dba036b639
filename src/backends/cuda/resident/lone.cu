// One stage as an ordinary launch, on any GPU: see lone_attention.cuh. It has no ring, and only the
// computing warps.
#include "resident/stage.cuh"

struct stage_with_arguments {
    stage header;
    char arguments[STAGE_BYTES - sizeof(stage)];
};

extern "C" __global__ void __launch_bounds__(THREADS, kind_0::BLOCKS_IN_UNIT)
    lone_stage(u32 *tickets, float *scratch, const __grid_constant__ stage_with_arguments self) {
    start_next_kernel();
    kind_0::run_alone(self.header, {{0, 1, scratch}, scratch, scratch},
                      tickets); // it uses no other mail
}
