/* Races: two actors reach one byte in no fixed order, and one of them changes it. */
#ifndef NPU_CHECK_RACES_H
#define NPU_CHECK_RACES_H

#include "npu_model.h"

typedef enum {
    NPU_ACCESS_READ,
    NPU_ACCESS_WRITE,
    NPU_ACCESS_EITHER,    /* a kernel's, whose direction nothing shows */
    NPU_ACCESS_SAME_VALUE /* a write of what is there already, which no read can notice */
} npu_access_kind;

typedef struct {
    int32_t actor;
    npu_access_kind kind;
    int64_t op;    /* a controller's, the one that pushed a task, or a core's instruction */
    uint32_t bd;   /* of a channel */
    bool is_vague; /* it may not reach this byte after all */
} npu_access;

typedef struct {
    npu_access own, other; /* in this run the other has come first */
    int32_t buffer;        /* a host buffer if the actors are channels of shims */
    bool is_certain;
    bool follows_poll; /* a controller has polled memory, which may have ordered the two */
    bool may_be_held_back; /* a full route may order the two, in a way that the clocks leave out */
    bool follows_delay;    /* `own` is a channel's first access since its delay has ended */
} npu_race;

/* Describes the latest event of a race. After NPU_EVENT_UNWRITTEN_READ, `own` is the read. */
const npu_race *npu_model_race(const npu_model *model);
/* Says that a buffer of a tile starts with a value that the design or the user has chosen. */
void npu_model_initialise(npu_model *model, int32_t buffer);

#endif
