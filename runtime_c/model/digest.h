/* Builds the fingerprint of a state from items, whose order does not matter.
 *
 * An item is digest_begin(), some values, and digest_commit(). What is as the model first made it
 * gets no item, since tiles and channels come into being only when they are used.
 *
 * Positions rise for ever, and the future depends only on how they compare. So each counts as its
 * *rank*: the number of marked positions of the same actor that it has reached. The parts of the
 * model are therefore asked twice. The first pass only gathers the marks.
 */
#pragma once

#include "base.h"

#pragma GCC visibility push(default)
#include "npu_check_state.h"
#pragma GCC visibility pop

typedef struct digest digest;
typedef void digest_parts(npu_model *, digest *, uint32_t omitted);

npu_fingerprint digest_of(npu_model *model, digest_parts *parts, uint32_t omitted);
/* Scrambles a value into a hash. */
uint64_t digest_mix(uint64_t hash, uint64_t value);

/* `subject` tells the kinds of items apart. Its first eight characters count. */
void digest_begin(digest *d, const char *subject);
void digest_add(digest *d, uint64_t value);
void digest_bytes(digest *d, const void *bytes, size_t count);
/* These two add a name that is the same in every model. They take NPU_NONE and NULL too. */
void digest_actor(digest *d, int32_t id);
void digest_lock(digest *d, const lock *l);
/* Adds the item as it stands. It may then be extended, and committed again. */
void digest_commit(digest *d);

/* Says that someone may yet be asked whether it knows these positions of `who`, from `first` to
 * `last`, and adds their ranks to the item. */
void digest_mark(digest *d, int32_t who, uint64_t first, uint64_t last);
/* Says that the clock which the item has named knows `who` up to `position`. This leaves the item
 * as it is, and needs no commit. */
void digest_known(digest *d, int32_t who, uint64_t position);
bool digest_omits(const digest *d, npu_omission what);
/* The first pass may skip digest_known(). */
bool digest_wants_only_marks(const digest *d);
