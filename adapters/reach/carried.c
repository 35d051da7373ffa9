/* Carries the job's variables past a process that starts another without them. */

#include "carried.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

IF_PRESENT const char* opscope_last_error(void);
/* Only its address is used. */
IF_PRESENT void llama_decode(void);

enum { MOST_CARRIED = 96, CARRIED_BYTES = 32 << 10, PRELOAD_BYTES = 8 << 10 };

/* It heads a child's variables, with an x for each of the added ones that follow it. */
static const char kAdded[] = "OPSCOPE_ADDED=";
static const char kPreload[] = "LD_PRELOAD=";
/* It names the added ones, each with its =, where a shell may have put them in any order. */
static const char kNamed[] = "OPSCOPE_ADDED_NAMES=";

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

/* The loader would complain on the child's standard error of a library that it cannot open. */
static char* const* without_own_preload(char* const* variables, char** room) {
  char* text = (char*)(room + count_of(variables) + 1);
  const char* const preload = value_in(variables, kPreload);
  const char* const own = preload != NULL ? strstr(preload, own_path()) : NULL;
  if (own == NULL) return variables;
  const char* rest = own + strlen(own_path());
  if ((own != preload && strchr(": ", own[-1]) == NULL) || strchr(": ", *rest) == NULL) return variables;
  const char* const end = own != preload ? own - 1 : own;
  if (own == preload && *rest != '\0') ++rest;
  stpcpy(mempcpy(stpcpy(text, kPreload), preload, (size_t)(end - preload)), rest);
  size_t count = 0;
  for (; *variables != NULL; ++variables) {
    const int is_preload = starts_with(*variables, kPreload) && *variables + strlen(kPreload) == preload;
    if (!is_preload || text[strlen(kPreload)] != '\0') room[count++] = is_preload ? text : *variables;
  }
  room[count] = NULL;
  return room;
}

char* const* with_carried(char* const* variables, char** room, size_t room_count) {
  const int is_in_job = value_in(variables, "OPSCOPE_RUN") != NULL;
  const char* const preload = value_in(variables, kPreload);
  const int is_preloaded = preload != NULL && strstr(preload, "/libopscope_reach.so") != NULL;
  /* A child that is given a trace of its own is meant to leave the job. */
  const int leaves = !is_in_job && value_in(variables, "OPSCOPE_OUTPUT") != NULL;
  if (carried_count == 0 || room_count < room_for_carried(variables)) return variables;
  /* As in a sandbox, or after a change of user. */
  if (access(own_path(), R_OK) != 0) return without_own_preload(variables, room);
  if (leaves || (is_in_job && is_preloaded)) return variables;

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

static char* put_quoted(char* text, const char* word) {
  *text++ = '\'';
  for (; *word != '\0'; ++word) text = *word == '\'' ? stpcpy(text, "'\\''") : mempcpy(text, word, 1);
  return stpcpy(text, "' ");
}

static int is_among(char* const* variables, const char* variable) {
  while (variables != NULL && *variables != NULL && *variables != variable) ++variables;
  return variables != NULL && *variables != NULL;
}

/* Only such a name can be exported. */
static int has_shell_name(const char* variable) {
  return variable[strspn(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")] == '=';
}

char* command_with_carried(const char* command) {
  /* The most that the kernel takes in one argument. */
  enum { MOST_BYTES = 128 << 10 };
  char* const* const given = environ;
  const size_t count = room_for_carried(given);
  char** const room = command != NULL ? (char**)malloc(count * sizeof *room) : NULL;
  char* result = NULL;
  if (room != NULL && with_carried(given, room, count) == room && room[0] != NULL &&
      starts_with(room[0], kAdded)) {
    size_t bytes = 4 * strlen(command) + sizeof kNamed + 64;
    for (size_t at = 1; room[at] != NULL; ++at)
      bytes += is_among(given, room[at]) ? 0 : 5 * strlen(room[at]) + 3;
    result = malloc(bytes);
  }
  if (result != NULL) {
    char* text = stpcpy(result, "export ");
    for (size_t at = 1; room[at] != NULL; ++at) {
      if (!is_among(given, room[at]) && has_shell_name(room[at])) text = put_quoted(text, room[at]);
    }
    text = stpcpy(text, kNamed);
    for (size_t at = 1; at <= strlen(room[0]) - strlen(kAdded); ++at) {
      if (has_shell_name(room[at])) text = mempcpy(text, room[at], strcspn(room[at], "=") + 1);
    }
    text = stpcpy(put_quoted(stpcpy(text, "; exec /bin/sh -c "), command), "sh");
    if (text - result >= MOST_BYTES) {
      free(result);
      result = NULL;
    }
  }
  free((void*)room);
  return result;
}

static int is_of_the_job(const char* variable) {
  if (starts_with(variable, "OPSCOPE_"))
    return !starts_with(variable, kAdded) && !starts_with(variable, kNamed);
  const int names_a_tool =
      starts_with(variable, "CUDA_INJECTION64_PATH=") || starts_with(variable, "NVTX_INJECTION64_PATH=") ||
      starts_with(variable, "INTEL_LIBITTNOTIFY64=") || starts_with(variable, "OPENCL_LAYERS=");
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

static void hide_variable(const char* name) {
  const size_t length = strcspn(name, "=") + 1;
  for (char** variable = environ; *variable != NULL; ++variable) {
    if (strncmp(*variable, name, length) != 0) continue;
    char* const hidden = *variable;
    memmove((void*)(environ + 1), (void*)environ, (size_t)(variable - environ) * sizeof *variable);
    *environ++ = hidden;
    return;
  }
}

/* A program that cannot record sees just the variables that it was given. */
static void hide_what_was_added(void) {
  const int may_record = is_python() || opscope_last_error != NULL || llama_decode != NULL;
  const char* names = value_in(environ, kNamed);
  if (names != NULL) {
    hide_variable(kNamed);
    for (; !may_record && strchr(names, '=') != NULL; names = strchr(names, '=') + 1) hide_variable(names);
  }
  if (*environ == NULL || !starts_with(environ[0], kAdded)) return;
  const size_t hidden = 1 + (may_record ? 0 : strlen(environ[0]) - strlen(kAdded));
  if (hidden <= count_of(environ)) environ += hidden;
}

static void reach_llama(void) {
  static const char kName[] = "/libopscope_llama.so";
  static char path[PRELOAD_BYTES + sizeof kName];
  const char* const wish = value_in(environ, "OPSCOPE_RUNTIMES");
  const char* const name = strrchr(own_path(), '/');
  if (name == NULL || (wish != NULL && strcmp(wish, "off") == 0)) return;
  stpcpy(mempcpy(path, own_path(), (size_t)(name - own_path())), kName);
  if (dlopen(path, RTLD_NOW) == NULL) dlerror();
}

/* These inject themselves into the program that they start, and Nsight Compute refuses to beside another. */
static int is_nvidias_tool(const char* path) {
  const char* const slash = strrchr(path, '/');
  const char* const name = slash != NULL ? slash + 1 : path;
  return strcmp(name, "ncu") == 0 || strcmp(name, "nsys") == 0 || strcmp(name, "compute-sanitizer") == 0;
}

static void make_way_for_it(void) {
  static const char* const kNames[] = {"CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"};
  for (size_t at = 0; at < sizeof kNames / sizeof *kNames; ++at) {
    const char* const path = value_in(environ, kNames[at]);
    if (path != NULL && strstr(path, "/libopscope_") != NULL) unsetenv(kNames[at]);
  }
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
  const int is_tool = argument_count > 0 && is_nvidias_tool(arguments[0]);
  /* It removes variables, so those that were added cannot be hidden by their count afterwards. */
  if (is_tool) make_way_for_it();
  remember_the_job();
  if (is_tool) return;
  hide_what_was_added();
  if (is_python()) reach_python(argument_count, arguments);
  if (llama_decode != NULL) reach_llama();
}

/* AddressSanitizer otherwise refuses to run unless it is the first library. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier) */
EXPORTED const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
