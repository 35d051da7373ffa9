#include "import/dumps/flight_recorder.hpp"

#include <algorithm>
#include <set>

#include "base/text.hpp"
#include "import/dumps/stack_rows.hpp"
#include "import/text_match.hpp"
#include "model/element_type.hpp"
#include "model/rank_list.hpp"
#include "model/shape_text.hpp"

namespace opscope::dumps {
namespace {

using chrome::JsonValue;

bool is_true(pickle::Value value) { return value.integer().value_or(0) != 0; }
bool is_true(JsonValue value) { return value.bare() == "true" || value.integer().value_or(0) != 0; }

// Of "nccl:send 1->2" or "nccl:recv 1<-2".
void read_peer(std::string_view name, CollectiveCall& call) {
  const size_t arrow = std::min(name.find("->"), name.find("<-"));
  call.type = contains(name, "recv") ? CollectiveCall::Type::receive : CollectiveCall::Type::send;
  if (arrow != std::string_view::npos)
    call.peer = parse_integer<int32_t>(name.substr(arrow + 2)).value_or(-1);
}

// "[0, 1, 2, 3, 8]" gives "[0-3, 8]". Each of a job's dumps has the same long list.
const std::string& with_runs(const std::string& members) {
  thread_local std::string last, shortened;
  if (members == last) return shortened;
  last = members;
  shortened = rank_runs(ranks_in_list(members));
  return shortened;
}

template <typename Value>
class DumpReader {
 public:
  Tables read(Value dump) && {
    Value entries, configs, statuses;
    dump.for_each_member([&](std::string_view key, Value value) {
      if (key == "entries") entries = value;
      if (key == "pg_config") configs = value;
      if (key == "pg_status") statuses = value;
    });
    thread_ = builder_.thread(0, 0);
    configs.for_each_member([&](std::string_view name, Value config) { add_config(name, config); });
    entries.for_each_element([&](Value entry) { add_entry(entry); });
    statuses.for_each_member([&](std::string_view id, Value status) { add_status(id, status); });
    Tables& tables = builder_.tables();
    for (const auto& entry : groups_) tables.call_groups.push_back(entry.second.row);
    if (tables.call_groups.empty()) tables.call_groups.emplace_back();
    return std::move(builder_).finish();
  }

 private:
  struct Group {
    CallGroup row;
    bool may_have_transfers = false;
  };

  struct Entry {
    Value group, name, sizes, types, frames;
    std::optional<int64_t> id, time_ns, sequence, transfer, operation;
    int64_t timeout_ms = 0;
    bool is_transfer = false, is_retired = false, is_completed = false;
  };

  struct Inputs {
    StringId text, type;
    int64_t elements;
  };

  StringId intern(Value text) { return builder_.intern(text.text(scratch_)); }

  // gloo lists one group with no name, and with the members of the last that was made.
  void add_config(std::string_view name, Value config) {
    std::string members;
    config["ranks"].for_each_element([&](Value rank) {
      members += concat(members.empty() ? "[" : ", ", std::to_string(rank.integer().value_or(-1)));
    });
    members = members.empty() ? std::string(config["ranks"].text(scratch_)) : members + ']';
    const size_t last = members.find_last_of("[ ,") + 1;
    const auto rank =
        parse_integer<int32_t>(std::string_view(members).substr(last, members.size() - last - 1));
    Tables& tables = builder_.tables();
    if (rank && *rank >= 0 && *rank < INT32_MAX) {
      tables.world_size = std::max(tables.world_size, *rank + 1);
      if (last == 1 && !name.empty()) tables.rank = rank;
    }
    if (name.empty()) return;
    const StringId id = builder_.intern(name);
    groups_[id].row = {id, intern(config["desc"]),
                       rank ? builder_.intern(with_runs(members)) : StringId::empty};
  }

  // The counts are keyed by a number of the process's own, which only an entry ties to a group. They take in
  // sends and receives, for which gloo writes no entries.
  void add_status(std::string_view id, Value status) {
    const auto count = [&](std::string_view key) {
      return std::max(status[key].integer().value_or(kUnknown), kUnknown);
    };
    const auto known = groups_by_id_.find(parse_integer(id).value_or(-1));
    if (known != groups_by_id_.end() && known->second->may_have_transfers) return;
    CallGroup& row =
        known != groups_by_id_.end() ? known->second->row : builder_.tables().call_groups.emplace_back();
    row.last_entered = count("last_enqueued_collective");
    row.last_finished = count("last_completed_collective");
  }

  static Entry fields_of(Value given) {
    Entry entry;
    given.for_each_member([&](std::string_view key, Value value) {
      if (key == "process_group")
        entry.group = value;
      else if (key == "profiling_name")
        entry.name = value;
      else if (key == "input_sizes")
        entry.sizes = value;
      else if (key == "input_dtypes")
        entry.types = value;
      else if (key == "frames")
        entry.frames = value;
      else if (key == "pg_id")
        entry.id = value.integer();
      else if (key == "time_created_ns")
        entry.time_ns = value.integer();
      else if (key == "collective_seq_id" || key == "seq_id")
        entry.sequence = value.integer();
      else if (key == "p2p_seq_id")
        entry.transfer = value.integer();
      else if (key == "op_id")
        entry.operation = value.integer();
      else if (key == "timeout_ms")
        entry.timeout_ms = value.integer().value_or(0);
      else if (key == "is_p2p")
        entry.is_transfer = is_true(value);
      else if (key == "retired")
        entry.is_retired = is_true(value);
      else if (key == "state")
        entry.is_completed = value.bare() == "completed";
    });
    return entry;
  }

  Group& group_of(const Entry& entry) {
    if (const auto known = groups_by_id_.find(entry.id.value_or(-1)); known != groups_by_id_.end())
      return *known->second;
    std::vector<StringId> words;
    entry.group.for_each_element([&](Value word) { words.push_back(intern(word)); });
    words.resize(2);
    if (words[0] == StringId::empty) words[0] = builder_.intern(std::to_string(entry.id.value_or(0)));
    Group& group = groups_[words[0]];
    group.row.group = words[0];
    if (group.row.purpose == StringId::empty) group.row.purpose = words[1];
    if (entry.id >= 0) groups_by_id_[*entry.id] = &group;
    return group;
  }

  // A job repeats a few, so each is written out once. `numbers_` has, for each tensor, its count of sizes and
  // those.
  const Inputs& inputs_of(const Entry& entry) {
    numbers_.clear();
    types_.clear();
    entry.sizes.for_each_element([&](Value tensor) {
      const size_t count = numbers_.size();
      numbers_.push_back(0);
      tensor.for_each_element([&](Value size) { numbers_.push_back(size.integer().value_or(kUnknown)); });
      numbers_[count] = static_cast<int64_t>(numbers_.size() - count - 1);
    });
    entry.types.for_each_element([&](Value type) { types_.append(type.bare()).push_back(' '); });
    if (const auto known = inputs_.find(std::tie(numbers_, types_)); known != inputs_.end())
      return known->second;
    const std::vector<std::string_view> types = split(types_, ' ');
    const auto type_at = [&](size_t at) {
      const std::string_view type = at < types.size() ? types[at] : "";
      return element_type_name(type).empty() ? type : element_type_name(type);
    };
    ShapeText shape;
    uint64_t elements = 0;
    for (size_t at = 0, tensor = 0; at < numbers_.size(); at += static_cast<size_t>(numbers_[at]) + 1) {
      const std::span<const int64_t> sizes(numbers_.data() + at + 1, static_cast<size_t>(numbers_[at]));
      shape.tensor(type_at(tensor++), sizes);
      uint64_t product = 1;
      for (const int64_t size : sizes) product *= static_cast<uint64_t>(size);
      elements += product;
    }
    return inputs_[{numbers_, types_}] = {builder_.intern(shape.text()), builder_.intern(type_at(0)),
                                          static_cast<int64_t>(elements)};
  }

  void add_entry(Value given) {
    const Entry entry = fields_of(given);
    const std::string_view full_name = entry.name.text(name_scratch_);
    const std::string_view name = full_name.substr(full_name.find(':') + 1);
    const bool is_transfer = entry.is_transfer || starts_with_any(name, {"send", "recv"});
    const int64_t sequence = (is_transfer && entry.transfer ? entry.transfer : entry.sequence).value_or(-1);
    const int64_t time_ns = entry.time_ns.value_or(-1);
    if (sequence < 0 || sequence == INT64_MAX || time_ns < 0 || time_ns >= kTimeLimitNs)
      return builder_.quality().skip("bad-value");
    Group& group = group_of(entry);
    group.may_have_transfers = group.may_have_transfers || is_transfer || full_name.starts_with("gloo");
    if (full_name.starts_with("gloo") && entry.operation > sequence) group.row.has_unlisted_transfers = true;
    const Inputs& inputs = inputs_of(entry);
    using State = CollectiveCall::State;
    // NCCL's watchdog retires only what has finished.
    const bool has_finished = entry.is_completed || (entry.is_retired && !full_name.starts_with("gloo"));
    CollectiveCall call{.time_ns = time_ns,
                        .group = group.row.group,
                        .name = builder_.intern(name),
                        .sequence = sequence,
                        .state = has_finished       ? State::finished
                                 : entry.is_retired ? State::retired
                                                    : State::unfinished,
                        .inputs = inputs.text,
                        .element_type = inputs.type,
                        .elements = inputs.elements,
                        .frame = stacks_.add(entry.frames),
                        .timeout_ns = std::clamp<int64_t>(entry.timeout_ms, 0, INT32_MAX) * 1'000'000};
    if (is_transfer) read_peer(name, call);
    builder_.tables().collective_calls.push_back(call);
    // A dump has the moment of a call, and not its end.
    builder_.add_scope({.start_ns = time_ns,
                        .end_ns = time_ns,
                        .name = call.name,
                        .kind = ScopeKind::communication,
                        .thread = thread_,
                        .shape = inputs.text,
                        .flags = {.asynchronous = true, .unfinished = call.state == State::unfinished}});
  }

  TablesBuilder builder_{kFlightRecorder, TablesBuilder::Nesting::as_given};
  StackRows stacks_{builder_};
  ThreadId thread_{};
  std::map<StringId, Group> groups_;
  std::map<int64_t, Group*> groups_by_id_;
  std::map<std::tuple<std::vector<int64_t>, std::string>, Inputs, std::less<>> inputs_;
  std::vector<int64_t> numbers_;
  std::string types_, scratch_, name_scratch_;
};

}  // namespace

Tables read_flight_recorder(pickle::Value dump) { return DumpReader<pickle::Value>().read(dump); }
Tables read_flight_recorder(JsonValue dump) { return DumpReader<JsonValue>().read(dump); }

}  // namespace opscope::dumps
