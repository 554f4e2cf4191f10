/* For emitted code only: starts performance counters, and samples them into the caller's buffer.
 *
 * The buffer has six words: NPU_SAMPLES_MAGIC, the plan's fingerprint, the stamp, the clock at the
 * start, the samples that follow, and those that found no room. A sample is the clock, and then the
 * stamp's counters. */
#ifndef NPU_PROFILE_H
#define NPU_PROFILE_H

#include "npu_firmware.h"

#define NPU_SAMPLES_MAGIC 0x0153504EU /* "NPS", and version 1 */
enum {
    NPU_SAMPLES_FINGERPRINT = 1, NPU_SAMPLES_STAMP = 2, NPU_SAMPLES_START = 3,
    NPU_SAMPLES_KEPT = 4, NPU_SAMPLES_LOST = 5, NPU_SAMPLES_HEADER = 6
};

typedef struct {
    uint32_t address, value, mask;
} npu_setting;

/* This is one controller's part of a plan. Its addresses are not relative to its stamp. */
typedef struct {
    uint32_t fingerprint, stamp;
    const npu_setting *settings;
    const uint32_t *counters;
    uint32_t setting_count, counter_count;
} npu_probes;

static inline bool npu_has_room(const npu_controller *controller, size_t words)
{
    return controller->samples != NULL && words <= controller->sample_capacity;
}

NPU_NOINLINE void npu_start_counters(npu_controller *controller, const npu_probes *probes)
{
    controller->sample_length = NPU_SAMPLES_HEADER;
    if (npu_has_room(controller, NPU_SAMPLES_HEADER)) {
        controller->samples[0] = NPU_SAMPLES_MAGIC;
        controller->samples[NPU_SAMPLES_FINGERPRINT] = probes->fingerprint;
        controller->samples[NPU_SAMPLES_STAMP] = probes->stamp;
        controller->samples[NPU_SAMPLES_START] = npu_port_clock(controller, 0);
        controller->samples[NPU_SAMPLES_KEPT] = controller->samples[NPU_SAMPLES_LOST] = 0;
    }
    for (uint32_t k = 0; k < probes->setting_count; k++) {
        const npu_setting *s = &probes->settings[k];
        const uint32_t rest = ~s->mask != 0 ? npu_port_read(controller, s->address) & ~s->mask : 0;
        npu_port_write(controller, s->address, rest | s->value);
    }
}

NPU_NOINLINE void npu_sample(npu_controller *controller, const npu_probes *probes)
{
    const size_t start = controller->sample_length, words = (size_t)probes->counter_count + 1U;
    NPU_NOTE(controller, BOUNDARY, 0, 0);
    controller->sample_length = start < SIZE_MAX - words ? start + words : SIZE_MAX;
    if (start < SIZE_MAX - words && npu_has_room(controller, start + words)) {
        controller->samples[start] = npu_port_clock(controller, 0);
        for (uint32_t k = 0; k < probes->counter_count; k++) {
            controller->samples[start + 1U + k] = npu_port_read(controller, probes->counters[k]);
        }
        controller->samples[NPU_SAMPLES_KEPT]++;
    } else if (npu_has_room(controller, NPU_SAMPLES_HEADER)) {
        controller->samples[NPU_SAMPLES_LOST] += controller->samples[NPU_SAMPLES_LOST] < UINT32_MAX;
    }
}

#endif
