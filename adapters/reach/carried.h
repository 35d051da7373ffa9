/* What `opscope run` preloads into every process of its job, so that a launcher cannot shut opscope out by
 * replacing the environment. It names no version of the C library, and does nothing outside a job.
 */
#ifndef OPSCOPE_REACH_CARRIED_H
#define OPSCOPE_REACH_CARRIED_H

#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
/* For a function that only some processes have. */
#define IF_PRESENT __attribute__((weak, visibility("default")))

extern char** environ;

/* The value of `name` in a list of variables, or null. A shell may have a getenv of its own. */
const char* value_in(char* const* variables, const char* name);

/* The path of this library. */
const char* own_path(void);

/* The pointers that with_carried() needs to make a child's variables of `variables`. */
size_t room_for_carried(char* const* variables);

/* Gives `variables` themselves, or a list in `room` that also has what the child needs of the job's. It
 * allocates nothing and takes no lock, so it may run after vfork.
 */
char* const* with_carried(char* const* variables, char** room, size_t room_count);

/* For system() and popen(), which take no variables and start their shell past this library: a command that
 * runs `command` with what the child needs of the job's. Null if it needs nothing. The caller frees it.
 */
char* command_with_carried(const char* command);

/* Whether this process has CPython in it, and how that gets to load the hooks. */
int is_python(void);
void reach_python(int argument_count, char** arguments);

#endif
