/* opscope's C interface. With backend.h, it is the only binary interface of libopscope.
 *
 * Every function may be called from any thread, but not from a signal handler. None throws, aborts or changes
 * errno, and none keeps a pointer to data that it is given. One that fails gives a status, leaves a message
 * in opscope_last_error(), and changes nothing unless it says otherwise. A struct that begins with
 * `struct_size` may grow in later releases: set that to its sizeof, and leave at 0 the fields that you do not
 * need. The other structs never change.
 *
 * Define OPSCOPE_DISABLE to compile all of it out. No library is needed then.
 *
 * Stability: later releases add to this interface and do not change it. */
#ifndef OPSCOPE_OPSCOPE_H
#define OPSCOPE_OPSCOPE_H

#include <opscope/c/collectives.h>
#include <opscope/c/control.h>
#include <opscope/c/events.h>
#include <opscope/c/graphs.h>
#include <opscope/c/requests.h>
#include <opscope/c/stacks.h>
#include <opscope/c/stages.h>

#endif /* OPSCOPE_OPSCOPE_H */
