/* Tells which register an array address is. */
#pragma once

#include "base.h"

typedef enum {
    NOWHERE,
    PLAIN,
    MEMORY,
    BD,
    CONTROL,
    QUEUE,
    STATUS,
    WRITE_COUNT,
    PAD_VALUE,
    LOCK_VALUE,
    LOCK_FLAGS,
    LOCK_REQUEST,
    COUNTER_REGISTER,
    CORE_REGISTER,
    SWITCH
} register_kind;

typedef struct {
    register_kind kind;
    tile *tile;
    uint32_t offset;
    uint32_t number;  /* of a descriptor or a lock */
    channel *channel; /* NULL unless the register is a channel's */
    lock *lock;       /* likewise */
} place;

place register_at(npu_model *model, uint32_t address);
/* Returns the channel whose progress the register shows, or NULL. */
channel *register_shows(npu_model *model, uint32_t address);
