/* Finds reads of a buffer in which nothing has written a single byte. One is enough, since the rest
 * may be padding.
 *
 * A channel may send such a buffer as a mere signal. So its read counts only once the buffer turns
 * out to be meant for data: something writes it later, or the same static program sends data too.
 */
#pragma once

#include "trails.h"

/* Returns whether anything may have written one of the bytes. */
bool written_any(const npu_model *model, const tile *where, interval bytes);
/* Keeps what has been written for the next image, whose trails start afresh. */
void written_bequeath(npu_model *model);
/* These two look at the trail's latest access. */
void written_check_first_read(npu_model *model, trail *t);
void written_check_write(npu_model *model, const trail *t);
