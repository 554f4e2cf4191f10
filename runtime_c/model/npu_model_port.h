/* The port that binds emitted firmware to the model. The controller's `context` is one of these. */
#ifndef NPU_MODEL_PORT_H
#define NPU_MODEL_PORT_H

/* The firmware is a library of its own, so it reaches the model through pointers. */
typedef struct {
    void *model;
    uint32_t (*read)(void *model, uint32_t address);
    void (*write)(void *model, uint32_t address, uint32_t value);
    void (*count_op)(void *model);
    uint64_t (*clock)(void *model);
    bool (*sleep)(void *model, uint64_t cycles, uint64_t cycles_if_hopeless);
    bool is_hopeless; /* at the last sleep, nothing could have changed the register */
} npu_model_port;

static inline uint32_t npu_port_read(npu_controller *controller, uint32_t address)
{
    const npu_model_port *port = controller->context;
    return port->read(port->model, address);
}

static inline void npu_port_write(npu_controller *controller, uint32_t address, uint32_t value)
{
    const npu_model_port *port = controller->context;
    port->write(port->model, address, value);
}

#define NPU_COUNT_WAIT npu_port_count_wait
static inline void npu_port_count_wait(npu_controller *controller)
{
    const npu_model_port *port = controller->context;
    port->count_op(port->model);
}

static inline void npu_port_barrier(npu_controller *controller)
{
    (void)controller;
}

static inline uint32_t npu_port_clock(npu_controller *controller, uint32_t last)
{
    const npu_model_port *port = controller->context;
    (void)last;
    return (uint32_t)port->clock(port->model);
}

static inline void npu_port_idle(npu_controller *controller)
{
    npu_model_port *port = controller->context;
    const uint64_t budget = controller->budget;
    port->is_hopeless = port->sleep(port->model, budget / 16 + 1, budget / 4 + 1);
}

#endif
