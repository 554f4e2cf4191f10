/* The port that binds emitted firmware to the model. The controller's `context` is one of these. */
#ifndef NPU_MODEL_PORT_H
#define NPU_MODEL_PORT_H

#include "npu_requests.h"

/* The firmware is a library of its own, so it reaches the model through a pointer. */
typedef struct {
    void *server;
    uint64_t (*ask)(void *server, const npu_request *request);
} npu_model_port;

static inline uint32_t npu_ask(npu_controller *controller, npu_request_kind kind, uint64_t a,
                               uint64_t b)
{
    const npu_model_port *port = controller->context;
    return (uint32_t)port->ask(port->server, &(npu_request){kind, a, b});
}

#define NPU_NOTE(controller, kind, a, b) \
    npu_ask(controller, NPU_ASK_##kind, (uint64_t)(a), (uint64_t)(b))
#define NPU_UNFINISHED(controller, seen, most) NPU_NOTE(controller, DRAINED, seen, most)

static inline uint32_t npu_port_read(npu_controller *controller, uint32_t address)
{
    return npu_ask(controller, NPU_ASK_READ, address, 0);
}

static inline void npu_port_write(npu_controller *controller, uint32_t address, uint32_t value)
{
    npu_ask(controller, NPU_ASK_WRITE, address, value);
}

static inline void npu_port_barrier(npu_controller *controller)
{
    (void)controller;
}

static inline uint32_t npu_port_clock(npu_controller *controller, uint32_t last)
{
    (void)last;
    return npu_ask(controller, NPU_ASK_CLOCK, 0, 0);
}

static inline void npu_port_idle(npu_controller *controller)
{
    npu_ask(controller, NPU_ASK_SLEEP, controller->budget, 0);
}

#endif
