/* When and what to record. Include <opscope/opscope.h>.
 *
 * A process has one recording, which its clients share. A client is a framework, a library or a tool:
 *
 *   init, then any number of starts and stops, then finalize.
 *
 * A kind or a device is recorded while any client has more starts than stops for it. `opscope run` and
 * OPSCOPE_OUTPUT are a client too, which is started for the life of the process. */
#ifndef OPSCOPE_C_CONTROL_H
#define OPSCOPE_C_CONTROL_H

#include <opscope/c/common.h>

OPSCOPE_DETAIL_BEGIN

/* A null field takes its value from `json`, else from the OPSCOPE_* variable of its name, else from
 * OPSCOPE_OPTIONS, else the default. */
typedef struct opscope_options {
  size_t struct_size;
  const char* output;    /* the trace's directory */
  const char* job_id;    /* processes with one job id share a directory */
  const char* preset;    /* "host", "device", "both" (the default) or "off" */
  const char* kinds;     /* such as "user,op" or "-python" */
  const char* devices;   /* such as "0,4-7", "all" or "none" */
  const char* on_full;   /* "drop", the default, or "wait" */
  const char* pool_size; /* such as "16MB", the default */
  const char* json;      /* any options, as a JSON object or the path of a file that holds one */
} opscope_options;

/* Make it zero before opscope_init. */
typedef struct opscope_client {
  uint64_t id;
} opscope_client;

#define OPSCOPE_ALL_KINDS UINT64_MAX
#define OPSCOPE_ALL_DEVICES SIZE_MAX

typedef struct opscope_selection {
  size_t struct_size;
  uint64_t kinds; /* 1 << kind for each, or OPSCOPE_ALL_KINDS */
  const int32_t* devices;
  size_t device_count; /* OPSCOPE_ALL_DEVICES takes in those that are opened later too */
} opscope_selection;

/* Initialisers of an opscope_selection. */
#define OPSCOPE_HOST_ONLY \
  { sizeof(opscope_selection), OPSCOPE_ALL_KINDS, NULL, 0 }
#define OPSCOPE_DEVICE_ONLY \
  { sizeof(opscope_selection), 0, NULL, OPSCOPE_ALL_DEVICES }
#define OPSCOPE_HOST_AND_DEVICE \
  { sizeof(opscope_selection), OPSCOPE_ALL_KINDS, NULL, OPSCOPE_ALL_DEVICES }

/* The first client makes the trace's files, with its options, which may be null. A later one joins that
 * recording with its own preset, kinds, devices and back ends, and sets the step points, task_counters and
 * device_cpu if nobody has. It is refused if it names another output, except under `opscope run` and
 * OPSCOPE_OUTPUT. Nothing is recorded until a start. */
OPSCOPE_DETAIL_API opscope_status opscope_init(const opscope_options* options, opscope_client* client)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* A null selection is what the client's options select. Devices that a selection lists must be open. If
 * one of them fails to start, those before it are stopped again and the start does not count. */
OPSCOPE_DETAIL_API opscope_status opscope_start(opscope_client client, const opscope_selection* selection)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Takes back one start of each kind and device in the selection. It does not wait for devices; to keep
 * the tasks that are still queued, call opscope_synchronize first. */
OPSCOPE_DETAIL_API opscope_status opscope_stop(opscope_client client, const opscope_selection* selection)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Takes back the client's starts. The last client completes the file, as a normal exit does. The client
 * is finalized even if the status tells of a back end or a disk that failed. */
OPSCOPE_DETAIL_API opscope_status opscope_finalize(opscope_client* client)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Waits until every open device has finished its work, and has their back ends report it. */
OPSCOPE_DETAIL_API opscope_status opscope_synchronize(void) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* An option of the current or last recording, by its key, such as "job_id"; or "file", this process's
 * file in the trace. Before any recording it is what the variables say. The value is cut to fit `buffer`
 * and ends with a zero. `length`, if not null, gets its whole length. */
OPSCOPE_DETAIL_API opscope_status opscope_get_option(const char* key, char* buffer, size_t size,
                                                     size_t* length)
    OPSCOPE_DETAIL_OR(return OPSCOPE_ERROR_NOT_FOUND)

/* This process's rank. It overrides what RANK and the like say, and may come at any time. */
OPSCOPE_DETAIL_API void opscope_set_rank(int32_t rank) OPSCOPE_DETAIL_OR(return )

/* For a source of events that costs something even when they are not recorded. `changed` runs, for the life
 * of the process, soon after opscope_is_recording_kind begins to give other answers: on any thread, perhaps
 * on several at once, and perhaps needlessly. It must give no command. There is room for 16. */
OPSCOPE_DETAIL_API opscope_status opscope_watch_kinds(void (*changed)(void))
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Whether operators and layers are off just now because the recording is light, and not because nobody asked
 * for them. */
OPSCOPE_DETAIL_API int opscope_is_light(void) OPSCOPE_DETAIL_OR(return 0)

/* ---- Listeners ---- */

enum {
  OPSCOPE_NOTICE_INIT = 1,
  OPSCOPE_NOTICE_START = 2,
  OPSCOPE_NOTICE_STOP = 3,
  OPSCOPE_NOTICE_FINALIZE = 4,
  OPSCOPE_NOTICE_SUBSCRIBE = 5,
  OPSCOPE_NOTICE_UNSUBSCRIBE = 6,
  OPSCOPE_NOTICE_DEVICE_OPEN = 7,
  OPSCOPE_NOTICE_DEVICE_RESET = 8
};

/* A command that has succeeded, or a change of a device. Pass over types that you do not know. */
typedef struct opscope_notice {
  size_t struct_size;
  uint32_t type;
  int32_t device;                     /* of a device's change, or of a subscribed graph; else -1 */
  uint32_t graph;                     /* of a subscription */
  opscope_client client;              /* of an init, start, stop or finalize */
  const opscope_selection* selection; /* of a start or stop; else null */
} opscope_notice;

/* It runs on the thread that gave the command, and never beside another listener. It may record, describe
 * graphs and read options. Commands from inside it give OPSCOPE_ERROR_IN_CALLBACK. */
typedef void (*opscope_listener)(void* user, const opscope_notice* notice);

/* A listener is known by its function and `user` together. A new one first hears what still holds: the open
 * devices, and each client's init and starts. After its removal it is not running and will not run. */
OPSCOPE_DETAIL_API opscope_status opscope_add_listener(opscope_listener listener, void* user)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)
OPSCOPE_DETAIL_API opscope_status opscope_remove_listener(opscope_listener listener, void* user)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_CONTROL_H */
