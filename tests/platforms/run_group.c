/* Runs three controllers on the model without Python: run_group ROWS SITES SEED.
 * Prints the first words of each one's memtile, and then the time. */
#include <stdio.h>
#include <stdlib.h>

#include "npu_fibers.h"
#include "npu_model.h"

enum { CONTROLLERS = 3, COLUMNS = 2, WORDS = 3 };

static bool hear(const npu_event *event)
{
    return event->kind < NPU_EVENT_DEADLOCK;
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        return 2;
    }
    const npu_device device = {.columns = 8, .rows = 7, .memtile_rows = 2, .is_ve2 = true};
    const int64_t arguments[] = {0, 5};
    npu_controller controllers[CONTROLLERS];
    void *fibers[CONTROLLERS];
    for (uint32_t id = 0; id < CONTROLLERS; id++) {
        controllers[id] = (npu_controller){.budget = 99999, .id = id, .shared = NPU_SHARED_ADDRESS};
        fibers[id] = npu_fiber_new(&controllers[id], arguments);
    }
    const npu_controller_group group = {
        CONTROLLERS, COLUMNS, (uint32_t)atoi(argv[1]), (uint32_t)atoi(argv[2]), fibers,
        npu_fiber_resume};
    const npu_run_config config = {
        .seed = (uint64_t)atoi(argv[3]), .wait_limit = 99999, .moves_data = true};

    npu_model *model = npu_model_new(&device, hear);
    npu_model_clear(model, true, false);
    npu_model_start_run(model, &config);
    const int32_t failed = npu_model_run_group(model, &group);
    for (uint32_t id = 0; id < CONTROLLERS; id++) {
        for (uint32_t k = 0; k < WORDS; k++) {
            printf("%u ", (unsigned)npu_model_peek(model, id * COLUMNS << 25 | 1U << 20 | 4 * k));
        }
        npu_fiber_delete(fibers[id]);
    }
    printf("%lu\n", (unsigned long)npu_model_time(model));
    npu_model_delete(model);
    return failed != NPU_NONE;
}
