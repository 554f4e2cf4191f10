/* The five functions through which emitted firmware reaches its platform.
 *
 * These suit a processor that has the array mapped as device memory. For anything else, write the
 * same five in a header of your own, and compile with -DNPU_PORT='"my_port.h"'.
 * An address is column << 25 | row << 20 | offset.
 */
#ifndef NPU_PORT_H
#define NPU_PORT_H

#include "npu_controller.h"

#ifdef NPU_PORT
#include NPU_PORT
#else

#if !defined(__GNUC__) && !defined(__STDC_NO_ATOMICS__)
#include <stdatomic.h>
#endif

/* Reads and writes must reach the array in program order. */
static inline uint32_t npu_port_read(npu_controller *controller, uint32_t address)
{
    return *(const volatile uint32_t *)(controller->base + address);
}

static inline void npu_port_write(npu_controller *controller, uint32_t address, uint32_t value)
{
    *(volatile uint32_t *)(controller->base + address) = value;
}

/* Orders accesses to buffers against those to registers. It comes before a push and after a wait.
 * C's own fence covers only processors, so where the instruction for devices is known, that is used. */
static inline void npu_port_barrier(npu_controller *controller)
{
    (void)controller;
#if defined(__GNUC__) && (defined(__aarch64__) || (defined(__ARM_ARCH) && __ARM_ARCH >= 7))
    __asm__ volatile("dsb sy" ::: "memory");
#elif defined(__GNUC__) && defined(__riscv)
    __asm__ volatile("fence iorw, iorw" ::: "memory");
#elif defined(__GNUC__)
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#elif !defined(__STDC_NO_ATOMICS__)
    atomic_thread_fence(memory_order_seq_cst);
#else
#error "this compiler has no fence; define NPU_PORT"
#endif
}

/* `last` is what it gave before in this wait, or 0. */
static inline uint32_t npu_port_clock(npu_controller *controller, uint32_t last)
{
    return controller->clock != NULL ? controller->clock(controller->context) : last + 1U;
}

static inline void npu_port_idle(npu_controller *controller)
{
    if (controller->idle != NULL) {
        controller->idle(controller->context);
    }
}

#endif
#endif
