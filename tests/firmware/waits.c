/* The waits of npu_firmware.h against a scripted register and clock. Exits with a failing line. */
#include <stdlib.h>

#include "npu_controller.h"

static uint32_t ticks_now, per_idle, ready_at, busy_word, reads, idles;
static uint64_t elapsed;

#define NPU_PORT_H
static uint32_t npu_port_read(npu_controller *controller, uint32_t address)
{
    (void)controller, (void)address;
    reads++;
    return elapsed >= ready_at ? 0 : busy_word;
}
static void npu_port_write(npu_controller *controller, uint32_t address, uint32_t value)
{
    (void)controller, (void)address, (void)value;
    exit(__LINE__);
}
static void npu_port_barrier(npu_controller *controller)
{
    (void)controller;
}
static uint32_t npu_port_clock(npu_controller *controller, uint32_t last)
{
    (void)controller, (void)last;
    return ticks_now;
}
static void npu_port_idle(npu_controller *controller)
{
    const uint32_t passed = ++idles % 3 ? 0 : per_idle; /* Two of three wake-ups come at once. */
    (void)controller;
    ticks_now += passed;
    elapsed += passed;
}

#define NPU_MOST_TASKS 5
#define NPU_SHIM_BD_WORDS 8
#include "npu_firmware.h"

#define EXPECT(condition) ((condition) ? (void)0 : exit(__LINE__))

enum { RUNNING = 1 << 19, STATUS = 3 << 25 | 1 << 20 | 0xA0688 };
static const npu_channel_facts facts = {.status = STATUS, .direction = 1, .index = 2, .depth = 4};
static npu_controller controller;

static npu_status wait(bool polls, uint32_t start, uint32_t budget, uint32_t step, uint32_t ready)
{
    npu_channel channel;
    npu_channels_init(&channel, &facts, 1);
    ticks_now = start, per_idle = step, ready_at = ready, controller.budget = budget;
    elapsed = reads = idles = 0;
    return polls ? npu_poll(&controller, STATUS, 0, ~0U, 7) : npu_drain(&controller, &channel, 0, 7);
}

int main(void)
{
    const uint32_t starts[] = {0, 0x7FFFFFF0U, 0xFFFFFFF0U, 0xFFFFFFFFU};
    for (unsigned k = 0; k < 8; k++) {
        const bool polls = k % 2;
        const uint32_t start = starts[k / 2];
        busy_word = RUNNING;
        EXPECT(wait(polls, start, 0, 1, 0) == NPU_OK && reads == 1);
        EXPECT(wait(polls, start, 0, 1, 1) == NPU_ERR_TIMEOUT && reads == 1 && idles == 0);
        EXPECT(wait(polls, start, 100, 1, 99) == NPU_OK && reads == idles + 1);
        EXPECT(wait(polls, start, 100, 1, 100) == NPU_OK);
        EXPECT(wait(polls, start, 100, 1, 101) == NPU_ERR_TIMEOUT && elapsed == 100);
        EXPECT(wait(polls, start, 100, 5000, 4000) == NPU_OK); /* It overslept. */
        EXPECT(wait(polls, start, 0xFFFFFFF0U, 1U << 30, ~0U) == NPU_OK);
        EXPECT(wait(polls, start, 0xC0000000U, 1U << 30, ~0U) == NPU_ERR_TIMEOUT);
        EXPECT(controller.line == 7 && controller.value == RUNNING && controller.column == 3);
        EXPECT(controller.row == 1 && controller.channel == (polls ? NPU_NO_CHANNEL : 2));
    }
    for (unsigned bit = 8; bit <= 18; bit += bit == 13 ? 3 : 1) {
        busy_word = RUNNING | 1U << bit;
        const npu_status expected = bit == 18 ? NPU_ERR_QUEUE_OVERFLOW : NPU_ERR_CHANNEL_ERROR;
        EXPECT(wait(false, 0, 100, 1, 50) == expected && reads == 1);
        EXPECT(controller.value == busy_word && controller.direction == 1);
    }
    return 0;
}
