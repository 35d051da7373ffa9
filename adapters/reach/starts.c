/* Stands before the C library's ways to start a program. */

#include <dlfcn.h>
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "carried.h"

typedef int Execute(const char*, char* const*, char* const*);
typedef int ExecuteOpen(int, char* const*, char* const*);
typedef int ExecuteAt(int, const char*, char* const*, char* const*, int);
typedef int Spawn(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                  char* const*, char* const*);
typedef int RunInShell(const char*);
typedef FILE* OpenInShell(const char*, const char*);

static RunInShell* next_system;
static OpenInShell* next_popen;
static Execute *next_execve, *next_execvpe;
static ExecuteOpen* next_fexecve;
static ExecuteAt* next_execveat;
static Spawn *next_spawn, *next_spawnp;

/* It is done early, as dlsym is not safe after a fork. Another library's constructor may come sooner still.
 */
__attribute__((constructor)) static void find_next(void) {
  if (next_execve != NULL) return;
  next_execvpe = (Execute*)dlsym(RTLD_NEXT, "execvpe");
  next_fexecve = (ExecuteOpen*)dlsym(RTLD_NEXT, "fexecve");
  next_execveat = (ExecuteAt*)dlsym(RTLD_NEXT, "execveat");
  next_spawn = (Spawn*)dlsym(RTLD_NEXT, "posix_spawn");
  next_spawnp = (Spawn*)dlsym(RTLD_NEXT, "posix_spawnp");
  next_system = (RunInShell*)dlsym(RTLD_NEXT, "system");
  next_popen = (OpenInShell*)dlsym(RTLD_NEXT, "popen");
  next_execve = (Execute*)dlsym(RTLD_NEXT, "execve");
  /* An older C library has no execveat, and the program must not find that error. */
  dlerror();
}

/* The caller's stack may be small, so a list longer than this goes as it is. */
enum { MOST_ROOM = 2048 };

static size_t room_on_stack(char* const* variables) {
  const size_t count = room_for_carried(variables);
  find_next();
  return count <= MOST_ROOM ? count : 1;
}

static int execute(Execute* const* next, const char* program, char* const* arguments,
                   char* const* variables) {
  const size_t count = room_on_stack(variables);
  char* room[count];
  return (*next)(program, arguments, with_carried(variables, room, count));
}

EXPORTED int execve(const char* path, char* const arguments[], char* const variables[]) {
  return execute(&next_execve, path, arguments, variables);
}

EXPORTED int execvpe(const char* file, char* const arguments[], char* const variables[]) {
  return execute(&next_execvpe, file, arguments, variables);
}

EXPORTED int execv(const char* path, char* const arguments[]) {
  return execute(&next_execve, path, arguments, environ);
}

EXPORTED int execvp(const char* file, char* const arguments[]) {
  return execute(&next_execvpe, file, arguments, environ);
}

static int execute_listed(Execute* const* next, const char* program, const char* first, va_list rest,
                          int has_variables) {
  va_list counted;
  va_copy(counted, rest);
  size_t count = 0;
  for (const char* word = first; word != NULL; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  char* arguments[count + 1];
  arguments[0] = (char*)first;
  for (size_t at = 1; at <= count; ++at) arguments[at] = va_arg(rest, char*);
  return execute(next, program, arguments, has_variables ? va_arg(rest, char**) : environ);
}

EXPORTED int execl(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = execute_listed(&next_execve, path, first, rest, 0);
  va_end(rest);
  return result;
}

EXPORTED int execlp(const char* file, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = execute_listed(&next_execvpe, file, first, rest, 0);
  va_end(rest);
  return result;
}

EXPORTED int execle(const char* path, const char* first, ...) {
  va_list rest;
  va_start(rest, first);
  const int result = execute_listed(&next_execve, path, first, rest, 1);
  va_end(rest);
  return result;
}

EXPORTED int fexecve(int fd, char* const arguments[], char* const variables[]) {
  const size_t count = room_on_stack(variables);
  char* room[count];
  return next_fexecve(fd, arguments, with_carried(variables, room, count));
}

EXPORTED int execveat(int folder, const char* path, char* const arguments[], char* const variables[],
                      int flags) {
  const size_t count = room_on_stack(variables);
  char* room[count];
  if (next_execveat != NULL)
    return next_execveat(folder, path, arguments, with_carried(variables, room, count), flags);
  errno = ENOSYS;
  return -1;
}

EXPORTED int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                         const posix_spawnattr_t* attributes, char* const arguments[],
                         char* const variables[]) {
  const size_t count = room_on_stack(variables);
  char* room[count];
  return next_spawn(pid, path, actions, attributes, arguments, with_carried(variables, room, count));
}

EXPORTED int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                          const posix_spawnattr_t* attributes, char* const arguments[],
                          char* const variables[]) {
  const size_t count = room_on_stack(variables);
  char* room[count];
  return next_spawnp(pid, file, actions, attributes, arguments, with_carried(variables, room, count));
}

EXPORTED int system(const char* command) {
  find_next();
  char* const carrying = command_with_carried(command);
  const int status = next_system(carrying != NULL ? carrying : command);
  const int code = errno;
  free(carrying);
  errno = code;
  return status;
}

EXPORTED FILE* popen(const char* command, const char* mode) {
  find_next();
  char* const carrying = command_with_carried(command);
  FILE* const stream = next_popen(carrying != NULL ? carrying : command, mode);
  const int code = errno;
  free(carrying);
  errno = code;
  return stream;
}
