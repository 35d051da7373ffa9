// opscope/c/graphs.h

#include "recorder/devices/graphs.hpp"

#include "recorder/control/lifetime.hpp"
#include "recorder/live/live_feed.hpp"
#include "recorder/live/subscriptions.hpp"
#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

opscope_status opscope_describe_graph(const opscope_graph* graph) {
  return attempt([&] {
    describe_graph(OPSCOPE_SIZED(graph, opscope_graph, node_count));
    follow_graph(graph->id, graph->device);
  });
}

opscope_status opscope_unload_graph(uint32_t graph) {
  return attempt([&] {
    StateLock lock;
    unload_graph(lock, graph);
  });
}

opscope_status opscope_graph_device(uint32_t graph, int32_t* device) {
  return attempt([&] {
    int32_t& into = required(device, "device");
    StateLock lock;
    into = loaded_graph(lock, graph).device;
  });
}

// The node is not looked up here, which would take a lock. The reader and the live feed do that.
opscope_node_scope opscope_node_begin(uint32_t graph, uint32_t node) {
  const uint64_t enabled = OPSCOPE_DETAIL_KINDS();
  opscope_node_scope scope{};
  if (enabled == 0) return scope;
  try {
    ThreadWriter::Caller& caller = own_writer().caller();
    scope.node = node_word({graph, node});
    scope.outer = std::exchange(caller.node, scope.node);
    caller.node_has_launched = false;
  } catch (const std::exception&) {
    count_out_of_memory();
    return scope;
  }
  if (is_recorded(OPSCOPE_KIND_OP)) {
    scope.scope = {with_writer([&](ThreadWriter& writer) {
      const std::string name = writer.recording().mirrors_to_nvtx() ? name_of_node({graph, node}) : "";
      return writer.begin_quickly(writer.node_label(site_table(), {graph, node}), name);
    })};
  } else {
    scope.scope = {while_capturing(OPSCOPE_KIND_OP, [&](ThreadWriter& writer) {
      return writer.begin_unrecorded(writer.node_label(site_table(), {graph, node}).site);
    })};
  }
  if ((enabled & kSubscribedBit) != 0) scope.start_ns = clock_ns(CLOCK_MONOTONIC);
  return scope;
}

void opscope_node_end(opscope_node_scope* scope) {
  if (scope == nullptr || scope->node == 0) return;
  const opscope_node_scope ended = std::exchange(*scope, {});
  const int64_t end_ns = ended.start_ns != 0 ? clock_ns(CLOCK_MONOTONIC) : 0;
  opscope_end(ended.scope);
  if (this_thread_writer != nullptr && this_thread_writer->caller().node == ended.node) {
    this_thread_writer->caller().node = ended.outer;
  }
  if (end_ns == 0) return;
  attempt([&] { live_feed().push(LiveFeed::HostScope{node_named_by(ended.node), ended.start_ns, end_ns}); });
}

opscope_status opscope_subscribe(uint32_t graph, const opscope_subscriber* subscriber,
                                 opscope_subscription* subscription) {
  return attempt([&] {
    const opscope_subscriber& receiver = OPSCOPE_SIZED(subscriber, opscope_subscriber, capacity);
    opscope_subscription& into = required(subscription, "subscription");
    refuse_in_free_callback();
    Turn turn;
    into = {subscribe(turn, graph, receiver)};
    guard_callbacks_at_exit(turn);
  });
}

opscope_status opscope_unsubscribe(opscope_subscription* subscription, uint64_t* lost) {
  return attempt([&] {
    const uint64_t id = required(subscription, "subscription").id;
    refuse_in_free_callback();
    if (own_writer().caller().is_subscriber) {
      throw Failure(OPSCOPE_ERROR_IN_CALLBACK, "a subscriber's callback cannot end a subscription");
    }
    std::shared_ptr<Subscriber> subscriber;
    {
      Turn turn;
      subscriber = unsubscribe(turn, id);
    }
    const uint64_t missed = subscriber->close(Subscriber::Patience::endless);
    *subscription = {};
    if (lost != nullptr) *lost = missed;
  });
}
