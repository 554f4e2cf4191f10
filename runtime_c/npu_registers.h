/* For emitted code only: array addresses, and the fields of a DMA channel's registers. */
#ifndef NPU_REGISTERS_H
#define NPU_REGISTERS_H

#include <stdint.h>

#define NPU_COLUMN_SHIFT 25
#define NPU_ROW_SHIFT 20
#define NPU_ADDRESS(column, row, offset) \
    ((uint32_t)(column) << NPU_COLUMN_SHIFT | (row) << NPU_ROW_SHIFT | (offset))
#define NPU_ROW_OF(address) ((address) % (1U << NPU_COLUMN_SHIFT) >> NPU_ROW_SHIFT)
#define NPU_WORD_BYTES 4U

enum { NPU_S2MM, NPU_MM2S };

/* The control register. */
#define NPU_CONTROL_RESET 0x00000002U
#define NPU_CONTROLLER_ID(id) ((id) << 8)
#define NPU_CONTROLLER_ID_MASK 0x00001F00U

/* The queue register. Each write to it pushes a task. */
#define NPU_TOKEN 0x80000000U
#define NPU_TOKEN_IF(flag) ((uint32_t)(flag) << 31)
#define NPU_REPEAT(count) ((uint32_t)(count) << 16)
#define NPU_START_BD(id) (id)
#define NPU_START_BD_MASK 0x0000003FU

/* The status register. The width of its count of waiting tasks depends on the queue's depth. */
#define NPU_STATUS_BUSY 0x0008003CU /* the channel is running, or stalled */
#define NPU_STATUS_OVERFLOW 0x00040000U
#define NPU_STATUS_ERRORS 0x00033F00U
#define NPU_STATUS_STICKY 0x00070000U /* writing ones clears these */
#define NPU_STATUS_WAITING_SHIFT 20
#define NPU_STATUS_WAITING_MAX(depth) (2U * (depth) - 1U)
#define NPU_STATUS_FULL(depth) ((depth) << NPU_STATUS_WAITING_SHIFT)

#endif
