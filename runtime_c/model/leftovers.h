/* Finds data that dispatches leave in flight.
 *
 * A design may rightly keep data: a window, weights, or what a free-running producer has made. But
 * then two like dispatches in a row leave the same amounts behind. If the amounts differ, the
 * second has not begun where the first did.
 */
#pragma once

#include "observer.h"

extern const observer leftovers_observer;
