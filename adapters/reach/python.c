/* Has a Python that is about to start run opscope's sitecustomize.py. */

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "carried.h"

typedef int AuditHook(const char* event, void* arguments, void* user);

IF_PRESENT int PySys_AddAuditHook(AuditHook* hook, void* user);
IF_PRESENT void* PyDict_New(void);
IF_PRESENT int PyDict_SetItemString(void* dictionary, const char* key, void* value);
IF_PRESENT void* PyUnicode_DecodeFSDefault(const char* text);
IF_PRESENT void* PyRun_StringFlags(const char* code, int start, void* globals, void* locals, void* flags);
IF_PRESENT void PyErr_Clear(void);
IF_PRESENT void Py_DecRef(void* object);

static char folder[PATH_MAX];

int is_python(void) { return PySys_AddAuditHook != NULL && PyRun_StringFlags != NULL; }

typedef struct Flags {
  int ignores_variables; /* -I and -E */
  int has_no_site;       /* -S */
  int is_in_dev_mode;    /* -X dev */
} Flags;

static Flags flags_of(int count, char** arguments) {
  Flags flags = {0};
  /* A program that embeds Python has flags of its own. */
  const char* const slash = count > 0 ? strrchr(arguments[0], '/') : NULL;
  if (count == 0 || strstr(slash != NULL ? slash : arguments[0], "python") == NULL) return flags;
  for (int at = 1; at < count && arguments[at][0] == '-' && arguments[at][1] != '\0'; ++at) {
    if (strcmp(arguments[at], "--check-hash-based-pycs") == 0) {
      ++at;
      continue;
    }
    if (arguments[at][1] == '-') break;
    for (const char* letter = arguments[at] + 1; *letter != '\0'; ++letter) {
      if (*letter == 'c' || *letter == 'm') return flags;
      if (*letter == 'I' || *letter == 'E') flags.ignores_variables = 1;
      if (*letter == 'S') flags.has_no_site = 1;
      if (*letter != 'W' && *letter != 'X') continue;
      const char* const value = letter[1] != '\0' || at + 1 == count ? letter + 1 : arguments[++at];
      if (*letter == 'X' && strncmp(value, "dev", 3) == 0) flags.is_in_dev_mode = 1;
      break;
    }
  }
  return flags;
}

/* Python tells its audit hooks just before it runs the program. */
static int before_the_program(const char* event, void* arguments, void* user) {
  enum { FILE_INPUT = 257 };
  static int has_run;
  (void)arguments;
  (void)user;
  if (has_run || strncmp(event, "cpython.run_", strlen("cpython.run_")) != 0) return 0;
  has_run = 1;
  void* const names = PyDict_New();
  void* const path = PyUnicode_DecodeFSDefault(folder);
  if (names != NULL && path != NULL && PyDict_SetItemString(names, "folder", path) == 0) {
    Py_DecRef(PyRun_StringFlags(
        "import sys\n"
        "sys.path.insert(0, folder)\n"
        "path = folder + '/sitecustomize.py'\n"
        "with open(path, 'rb') as source:\n"
        "    exec(compile(source.read(), path, 'exec'), {'__name__': 'opscope', '__file__': path})\n",
        FILE_INPUT, names, names, NULL));
  }
  Py_DecRef(path);
  Py_DecRef(names);
  PyErr_Clear();
  return 0;
}

/* First, so that no other sitecustomize hides ours, which runs that one. */
static void put_first_on_path(void) {
  const char* const given = value_in(environ, "PYTHONPATH");
  const char* const others = given != NULL ? given : "";
  const size_t length = strlen(folder);
  if (strncmp(others, folder, length) == 0 && (others[length] == ':' || others[length] == '\0')) return;
  char* const path = malloc(length + strlen(others) + 2);
  if (path == NULL) return;
  stpcpy(stpcpy(stpcpy(path, folder), *others != '\0' ? ":" : ""), others);
  setenv("PYTHONPATH", path, 1);
  free(path);
}

void reach_python(int argument_count, char** arguments) {
  const char* const name = strrchr(own_path(), '/');
  if (name == NULL || strlen(own_path()) >= sizeof folder) return;
  stpcpy(mempcpy(folder, own_path(), (size_t)(name - own_path())), "/python");
  const Flags flags = flags_of(argument_count, arguments);
  if (!flags.ignores_variables) put_first_on_path();
  /* A Python that changes its allocator as it starts would free the hook's entry with the wrong one. */
  const int changes_allocator =
      flags.is_in_dev_mode || (!flags.ignores_variables && (value_in(environ, "PYTHONMALLOC") != NULL ||
                                                            value_in(environ, "PYTHONDEVMODE") != NULL));
  if ((flags.ignores_variables || flags.has_no_site) && !changes_allocator)
    PySys_AddAuditHook(before_the_program, NULL);
}
