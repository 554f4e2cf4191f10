/* For emitted code only: tables, which stand for long runs of firmware calls with constants.
 *
 * A step begins with a word that holds its source line and its kind. Its operands follow. */
#ifndef NPU_STEPS_H
#define NPU_STEPS_H

#include "npu_firmware.h"

enum {
    NPU_STEP_WRITE, NPU_STEP_MODIFY, NPU_STEP_POLL, NPU_STEP_WORDS, NPU_STEP_SHIM_BD, NPU_STEP_PATCH,
    NPU_STEP_RECLAIM, NPU_STEP_WAIT_FOR_ROOM, NPU_STEP_START, NPU_STEP_AWAIT, NPU_STEP_ABANDON,
    NPU_STEP_CHANGE_WORDS, NPU_STEP_CHANGE_SHIM_BD,
    NPU_STEP_KINDS = 16
};
#define NPU_STEP(kind, line) ((uint32_t)(line) * NPU_STEP_KINDS + NPU_STEP_##kind)

/* These steps name a register. `data` is an index into the table's data, where equal blocks stand
 * once. A buffer's position and a byte offset into it are packed into two words. */
#define NPU_DO_WRITE(line, reg, value) NPU_STEP(WRITE, line), (reg), (value)
#define NPU_DO_MODIFY(line, reg, value, mask) NPU_STEP(MODIFY, line), (reg), (value), (mask)
#define NPU_DO_POLL(line, reg, value, mask) NPU_STEP(POLL, line), (reg), (value), (mask)
#define NPU_DO_WORDS(line, reg, data, count) NPU_STEP(WORDS, line), (reg), (data), (count)
#define NPU_DO_PATCH(line, reg, host) NPU_STEP(PATCH, line), (reg), host
#define NPU_DO_SHIM_BD(line, reg, data, host) NPU_STEP(SHIM_BD, line), (reg), host, (data)
#define NPU_DO_CHANGE_WORDS(line, reg, data, count, copy) \
    NPU_STEP(CHANGE_WORDS, line), (reg), (data), (count), (copy)
#define NPU_DO_CHANGE_SHIM_BD(line, reg, data, host, copy) \
    NPU_STEP(CHANGE_SHIM_BD, line), (reg), host, (data), (copy)
#define NPU_BUFFER_SHIFT 48
#define NPU_HOST(buffer, offset) \
    (uint32_t)(offset), (uint32_t)(((uint64_t)(buffer) << NPU_BUFFER_SHIFT | (offset)) >> 32)

/* These steps name an index into the function's channels, and pack all operands into one word. */
enum { NPU_STEP_BD_SHIFT = 16, NPU_STEP_REPEAT_SHIFT = 22 };
#define NPU_DO_RECLAIM(line, channel, bd) \
    NPU_STEP(RECLAIM, line), (channel) | (bd) << NPU_STEP_BD_SHIFT
#define NPU_DO_START(line, channel, token, repeat, bd) \
    NPU_STEP(START, line),                             \
        (channel) | (bd) << NPU_STEP_BD_SHIFT | (repeat) << NPU_STEP_REPEAT_SHIFT | (token)
#define NPU_DO_WAIT_FOR_ROOM(line, channel) NPU_STEP(WAIT_FOR_ROOM, line), (channel)
#define NPU_DO_AWAIT(line, channel) NPU_STEP(AWAIT, line), (channel)
#define NPU_DO_ABANDON(line, channel) NPU_STEP(ABANDON, line), (channel)

static inline npu_status npu_do_on_channel(npu_controller *controller, npu_channel *channels,
                                           uint32_t kind, uint32_t line, uint32_t operands)
{
    npu_channel *channel = &channels[(uint16_t)operands];
    const uint32_t bd = operands >> NPU_STEP_BD_SHIFT & NPU_START_BD_MASK;
    const uint8_t repeat = (uint8_t)(operands >> NPU_STEP_REPEAT_SHIFT);
    const uint32_t push = (operands & NPU_TOKEN) | NPU_REPEAT(repeat) | NPU_START_BD(bd);
    switch (kind) {
    case NPU_STEP_RECLAIM: return npu_reclaim(controller, channel, bd, line);
    case NPU_STEP_WAIT_FOR_ROOM: return npu_wait_for_room(controller, channel, line);
    case NPU_STEP_AWAIT: return npu_await(controller, channel, line);
    case NPU_STEP_ABANDON: npu_abandon(controller, channel); break;
    default:
        if (channel->facts->links != 0) {
            npu_start_chain(controller, channel, push);
        } else {
            npu_start(controller, channel, push);
        }
    }
    return NPU_OK;
}

/* Gives the address that the two words of an NPU_HOST() stand for. */
static inline uint64_t npu_host_address(const uint64_t *buffers, const uint32_t *host)
{
    const uint64_t packed = (uint64_t)host[1] << 32 | host[0];
    return buffers[packed >> NPU_BUFFER_SHIFT] + packed % ((uint64_t)1 << NPU_BUFFER_SHIFT);
}

static inline npu_status npu_execute(npu_controller *controller, npu_channel *channels,
                                     npu_bd_copy *copies, const uint64_t *buffers,
                                     const uint32_t *data, const uint32_t *next, size_t words)
{
    for (const uint32_t *end = next + words; next < end;) {
        const uint32_t kind = next[0] % NPU_STEP_KINDS, line = next[0] / NPU_STEP_KINDS;
        const uint32_t target = next[1];
        const uint32_t *rest = next + 2; /* the other operands, in the order of their macro */
        switch (kind) {
        case NPU_STEP_WRITE:
            npu_write(controller, target, rest[0]);
            next = rest + 1;
            break;
        case NPU_STEP_MODIFY:
            npu_modify(controller, target, rest[0], rest[1]);
            next = rest + 2;
            break;
        case NPU_STEP_POLL:
            NPU_TRY(npu_poll(controller, target, rest[0], rest[1], line));
            next = rest + 2;
            break;
        case NPU_STEP_WORDS:
            npu_write_words(controller, target, data + rest[0], rest[1]);
            next = rest + 2;
            break;
        case NPU_STEP_PATCH:
            npu_patch(controller, target, npu_host_address(buffers, rest));
            next = rest + 2;
            break;
        case NPU_STEP_SHIM_BD:
            npu_write_shim_bd(controller, target, data + rest[2], npu_host_address(buffers, rest));
            next = rest + 3;
            break;
        default:
            /* The first test lets a compiler drop this code from firmware that keeps no copies. */
            if (copies != NULL && kind == NPU_STEP_CHANGE_WORDS) {
                npu_change_words(controller, target, data + rest[0], rest[1], &copies[rest[2]]);
                next = rest + 3;
            } else if (copies != NULL && kind == NPU_STEP_CHANGE_SHIM_BD) {
                const uint64_t address = npu_host_address(buffers, rest);
                npu_change_shim_bd(controller, target, data + rest[2], address, &copies[rest[3]]);
                next = rest + 4;
            } else {
                NPU_TRY(npu_do_on_channel(controller, channels, kind, line, target));
                next = rest;
            }
        }
    }
    return NPU_OK;
}

#endif
