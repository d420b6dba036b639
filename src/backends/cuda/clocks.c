// A GPU's clocks at this moment, which only NVML, the driver's management library, can tell.
#include "backends/cuda/cuda.h"
#include "base/library.h"
#include "base/sizes.h"

enum { NVML_CLOCK_SM = 1, NVML_CLOCK_MEM = 2 };

typedef struct nvml {
    int (*start)(void);
    int (*stop)(void);
    int (*find)(const char *bus_id, void **gpu);
    int (*read_clock)(void *gpu, int clock, unsigned *mhz);
} nvml;

device_clocks cuda_read_clocks(assay_device *device) {
    static const library_symbol symbols[] = {
        {"nvmlInit_v2", offsetof(nvml, start)},
        {"nvmlShutdown", offsetof(nvml, stop)},
        {"nvmlDeviceGetHandleByPciBusId_v2", offsetof(nvml, find)},
        {"nvmlDeviceGetClockInfo", offsetof(nvml, read_clock)},
    };
    nvml api;
    if (library_load("libnvidia-ml.so.1", symbols, COUNT_OF(symbols), &api, NULL) != ASSAY_OK ||
        api.start() != 0)
        return (device_clocks){0};
    unsigned core = 0, memory = 0;
    void *gpu;
    if (api.find(device->identity, &gpu) == 0) {
        api.read_clock(gpu, NVML_CLOCK_SM, &core);
        api.read_clock(gpu, NVML_CLOCK_MEM, &memory);
    }
    api.stop();
    return (device_clocks){(int)core, (int)memory};
}
