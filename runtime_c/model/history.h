/* The history holds the tasks of each channel, and what the controller can know of them. */
#pragma once

#include "digest.h"
#include "observer.h"

extern const observer history_observer;

/* Returns the op that pushed the task which moved the word at this position, counted from 1. */
int64_t history_op_at(const channel *ch, uint64_t position);
void history_forget(channel *ch);
void history_digest(npu_model *model, digest *d);
