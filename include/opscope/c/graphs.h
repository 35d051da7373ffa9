/* Compiled graphs, and live subscriptions to them. Include <opscope/opscope.h>. */
#ifndef OPSCOPE_C_GRAPHS_H
#define OPSCOPE_C_GRAPHS_H

#include <opscope/c/events.h>

OPSCOPE_DETAIL_BEGIN

typedef struct opscope_node_tensor {
  opscope_tensor tensor;
  const char* layout; /* such as "NCHW"; may be null */
  uint32_t producer;  /* of an input: 1 + the index of the node that makes it, or 0 */
} opscope_node_tensor;

/* What a device says of a task. Where its ids wrap around, `generation` may count the wraps; else it is 0. */
typedef struct opscope_task_id {
  int64_t stream;
  uint32_t id;
  uint32_t generation;
} opscope_task_id;

/* A collective node's scopes and computing tasks count as communication.
 *
 * With the tensors' producers, roles give a step its default points: forward starts at the first node that
 * takes an input node's data, and backward ends with the last node that feeds the last collective. */
enum { OPSCOPE_NODE_COMPUTE = 0, OPSCOPE_NODE_INPUT = 1, OPSCOPE_NODE_COLLECTIVE = 2 };

typedef struct opscope_node {
  size_t struct_size; /* the same in all nodes of a graph */
  const char* name;
  const char* type; /* such as "MatMul" */
  uint32_t role;
  uint32_t block_count;
  const opscope_node_tensor* inputs;
  size_t input_count;
  const opscope_node_tensor* outputs;
  size_t output_count;
  const opscope_task_id* tasks; /* in the order in which they are queued */
  size_t task_count;
} opscope_node;

enum { OPSCOPE_HOST = -1 }; /* the device of a graph that the host runs */

typedef struct opscope_graph {
  size_t struct_size;
  uint32_t id; /* the runtime's own */
  int32_t device;
  const char* name;
  const opscope_node* nodes; /* in the order in which they are queued */
  size_t node_count;
} opscope_graph;

/* Call it when the graph is compiled, whether or not anything is recording. From then until it is unloaded, a
 * task with one of its task ids belongs to that node. Describing a loaded graph again does nothing if it is
 * the same, and is OPSCOPE_ERROR_ALREADY_EXISTS if not. */
OPSCOPE_DETAIL_API opscope_status opscope_describe_graph(const opscope_graph* graph)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Call it once the graph's tasks have run. They may still be reported afterwards. */
OPSCOPE_DETAIL_API opscope_status opscope_unload_graph(uint32_t graph) OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_API opscope_status opscope_graph_device(uint32_t graph, int32_t* device)
    OPSCOPE_DETAIL_OR(return OPSCOPE_ERROR_NOT_FOUND)

/* An `op` scope that takes its name and shape from a node. Tasks that are launched inside it belong to
 * the node, with no task ids. The fields are the library's. */
typedef struct opscope_node_scope {
  opscope_scope scope;
  uint64_t node;
  uint64_t outer;
  int64_t start_ns;
  uint64_t reserved[2];
} opscope_node_scope;

OPSCOPE_DETAIL_API opscope_node_scope opscope_node_begin(uint32_t graph, uint32_t node)
    OPSCOPE_DETAIL_OR(static opscope_node_scope off; return off)

/* It makes the scope zero, so a second end does nothing. */
OPSCOPE_DETAIL_API void opscope_node_end(opscope_node_scope* scope) OPSCOPE_DETAIL_OR(return )

/* ---- Subscriptions ---- */

/* One task of a node, or for a graph on the host, one scope of it. */
typedef struct opscope_node_record {
  size_t struct_size;
  uint32_t graph;
  uint32_t node;
  const char* graph_name;
  const char* name;
  const char* type;
  int32_t device;
  int64_t stream;
  int64_t start_ns; /* on the clock of opscope_now_ns */
  int64_t end_ns;
  uint64_t lost; /* records that this subscriber has missed so far */
} opscope_node_record;

/* Give a callback or a descriptor. Each subscriber has a thread of its own, so one that is slow holds up
 * neither the program nor the others. */
typedef struct opscope_subscriber {
  size_t struct_size;
  void (*on_record)(void* user, const opscope_node_record* record);
  void* user;
  int fd; /* with no callback: a line of JSON is written here for each record. It stays yours to close. */
  uint32_t capacity; /* records that may wait for it; 0 means 65,536 */
} opscope_subscriber;

typedef struct opscope_subscription {
  uint64_t id;
} opscope_subscription;

/* The graph must be loaded. The subscription follows its id through unloading and loading. Its device runs
 * for as long as it has a subscriber, with or without a recording.
 */
OPSCOPE_DETAIL_API opscope_status opscope_subscribe(uint32_t graph, const opscope_subscriber* subscriber,
                                                    opscope_subscription* subscription)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

/* Delivers what has been reported, giving up after a quarter of a second. Afterwards the callback is not
 * running and will not run. `lost`, if not null, gets the number of records that the subscriber missed.
 */
OPSCOPE_DETAIL_API opscope_status opscope_unsubscribe(opscope_subscription* subscription, uint64_t* lost)
    OPSCOPE_DETAIL_OR(return OPSCOPE_OK)

OPSCOPE_DETAIL_END

#endif /* OPSCOPE_C_GRAPHS_H */
