/* Carries the job's variables past a process that starts another without them. */

#include "carried.h"

#include <dlfcn.h>
#include <string.h>

IF_PRESENT const char* opscope_last_error(void);

enum { MOST_CARRIED = 96, CARRIED_BYTES = 32 << 10, PRELOAD_BYTES = 8 << 10 };

/* It heads a child's variables, with an x for each of the added ones that follow it. */
static const char kAdded[] = "OPSCOPE_ADDED=";
static const char kPreload[] = "LD_PRELOAD=";

/* Copies, as a process may write its title over the originals. Only the constructor changes them. */
static char carried_text[CARRIED_BYTES];
static char* carried[MOST_CARRIED];
static size_t carried_count;
static char own_preload[PRELOAD_BYTES];

static int starts_with(const char* text, const char* prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

static size_t count_of(char* const* variables) {
  size_t count = 0;
  while (variables != NULL && variables[count] != NULL) ++count;
  return count;
}

/* `name` ends at its first = if it has one. */
const char* value_in(char* const* variables, const char* name) {
  const size_t length = strcspn(name, "=");
  for (; variables != NULL && *variables != NULL; ++variables) {
    if (strncmp(*variables, name, length) == 0 && (*variables)[length] == '=') return *variables + length + 1;
  }
  return NULL;
}

const char* own_path(void) { return own_preload + strlen(kPreload); }

size_t room_for_carried(char* const* variables) {
  const char* const preload = value_in(variables, kPreload);
  const size_t text_bytes =
      sizeof kAdded + carried_count + 1 + (preload != NULL ? strlen(preload) : 0) + strlen(own_preload) + 2;
  return count_of(variables) + carried_count + 3 + text_bytes / sizeof(char*) + 1;
}

char* const* with_carried(char* const* variables, char** room, size_t room_count) {
  const int is_in_job = value_in(variables, "OPSCOPE_RUN") != NULL;
  const char* const preload = value_in(variables, kPreload);
  const int is_preloaded = preload != NULL && strstr(preload, "/libopscope_reach.so") != NULL;
  /* A child that is given a trace of its own is meant to leave the job. */
  const int leaves = !is_in_job && value_in(variables, "OPSCOPE_OUTPUT") != NULL;
  if (carried_count == 0 || leaves || (is_in_job && is_preloaded) || room_count < room_for_carried(variables))
    return variables;

  const size_t given = count_of(variables);
  char* text = (char*)(room + given + carried_count + 3);
  size_t count = 0;
  room[count++] = text;
  for (size_t at = 0; at < carried_count && !is_in_job; ++at) {
    if (value_in(variables, carried[at]) == NULL) room[count++] = carried[at];
  }
  if (preload == NULL) room[count++] = own_preload;
  text = stpcpy(text, kAdded);
  text = (char*)memset(text, 'x', count - 1) + count - 1;
  *text++ = '\0';
  for (size_t at = 0; at < given; ++at) {
    room[count++] = variables[at];
    if (is_preloaded || !starts_with(variables[at], kPreload) || variables[at] + strlen(kPreload) != preload)
      continue;
    room[count - 1] = text;
    stpcpy(stpcpy(stpcpy(text, variables[at]), ":"), own_path());
  }
  room[count] = NULL;
  return room;
}

static int is_of_the_job(const char* variable) {
  if (starts_with(variable, "OPSCOPE_")) return !starts_with(variable, kAdded);
  const int names_a_tool = starts_with(variable, "CUDA_INJECTION64_PATH=") ||
                           starts_with(variable, "NVTX_INJECTION64_PATH=") ||
                           starts_with(variable, "OPENCL_LAYERS=");
  return names_a_tool && strstr(variable, "/libopscope_") != NULL;
}

static void remember_the_job(void) {
  char* text = carried_text;
  for (char** variable = environ; *variable != NULL && carried_count < MOST_CARRIED; ++variable) {
    const size_t left = (size_t)(carried_text + CARRIED_BYTES - text);
    if (!is_of_the_job(*variable) || strlen(*variable) >= left) continue;
    carried[carried_count++] = text;
    text = stpcpy(text, *variable) + 1;
  }
}

/* A program that cannot record sees just the variables that it was given. */
static void hide_what_was_added(void) {
  if (!starts_with(environ[0], kAdded)) return;
  const int may_record = is_python() || opscope_last_error != NULL;
  const size_t hidden = 1 + (may_record ? 0 : strlen(environ[0]) - strlen(kAdded));
  if (hidden <= count_of(environ)) environ += hidden;
}

/* Only glibc gives a constructor the program's arguments. */
IF_PRESENT const char* gnu_get_libc_version(void);

__attribute__((constructor)) static void on_load(int argument_count, char** arguments) {
  Dl_info own;
  if (gnu_get_libc_version == NULL || value_in(environ, "OPSCOPE_RUN") == NULL ||
      dladdr(carried_text, &own) == 0 || strlen(own.dli_fname) >= PRELOAD_BYTES - sizeof kPreload) {
    return;
  }
  stpcpy(stpcpy(own_preload, kPreload), own.dli_fname);
  remember_the_job();
  hide_what_was_added();
  if (is_python()) reach_python(argument_count, arguments);
}

/* AddressSanitizer otherwise refuses to run unless it is the first library. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
EXPORTED const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
