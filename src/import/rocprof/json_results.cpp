#include "import/rocprof/json_results.hpp"

#include <map>
#include <unordered_map>

#include "import/chrome/json_value.hpp"
#include "import/rocprof/records.hpp"

namespace opscope::rocprof {
namespace {

using chrome::JsonScanner;
using chrome::JsonValue;
using chrome::Scan;
using JsonMembers = std::map<std::string_view, JsonValue>;

// A value that is cut short is all the text that is left, so that its first parts can be had.
JsonMembers members_of(JsonValue object) {
  JsonMembers members;
  if (!object.is_object()) return members;
  const std::string_view text = object.json().substr(1);
  JsonScanner scanner(text);
  for (std::string_view key, value; scanner.key(key) == Scan::ok;) {
    scanner.peek();
    const std::string_view rest = text.substr(std::min(scanner.position(), text.size()));
    const bool is_whole = scanner.value(chrome::Within::object, value) == Scan::ok;
    members[key] = JsonValue(is_whole ? value : rest);
    if (!is_whole) break;
  }
  return members;
}

// Ids are objects such as {"handle": 7}.
int64_t number_in(JsonValue value, std::string_view member = "handle") {
  return (value.is_object() ? value[member] : value).integer().value_or(0);
}

std::array<int64_t, 3> sizes_in(JsonValue value) {
  return {number_in(value["x"]), number_in(value["y"]), number_in(value["z"])};
}

class ProcessReader {
 public:
  Tables read(JsonValue process) && {
    JsonMembers members = members_of(process);
    const JsonValue metadata = members["metadata"];
    records_.set_pid(number_in(metadata["pid"]));
    members["agents"].for_each_element([&](JsonValue agent) { add_agent(agent); });
    members["kernel_symbols"].for_each_element([&](JsonValue symbol) { add_symbol(symbol); });
    add_strings(members_of(members["strings"]));
    for (const auto& entry : members_of(members["buffer_records"])) {
      const std::string_view list = entry.first;
      if (list.ends_with("_api") || list == "kernel_dispatch" || list == "memory_copy")
        entry.second.for_each_element([&](JsonValue record) { add(list, record); });
    }
    return std::move(records_).finish(metadata["node"]["hostname"].text());
  }

 private:
  struct Domain {
    std::string name;
    std::vector<std::string> operations;
  };

  struct Symbol {
    std::string name;
    int64_t registers = 0;
  };

  struct Fields {
    int64_t kind = 0, operation = 0, tid = 0, correlation = 0, stream = 0, source = 0, target = 0,
            bytes = kUnknown;
    Interval time{kTimeLimitNs, kTimeLimitNs};
    JsonValue dispatch;
  };

  void add_agent(JsonValue agent) {
    constexpr int64_t kGpu = 2;
    if (agent["type"].integer() != kGpu) return;
    const auto device =
        static_cast<int32_t>(agent["logical_node_type_id"].integer().value_or(std::ssize(devices_)));
    devices_[number_in(agent["id"])] = device;
    TablesBuilder& builder = records_.builder();
    builder.tables().devices.push_back({device, builder.intern(agent["product_name"].text())});
  }

  void add_symbol(JsonValue given) {
    JsonMembers members = members_of(given);
    Symbol& symbol = symbols_[number_in(members["kernel_id"])];
    for (const char* key : {"formatted_kernel_name", "demangled_kernel_name", "kernel_name"}) {
      if (symbol.name.empty()) symbol.name = members[key].text();
    }
    symbol.registers = number_in(members["arch_vgpr_count"]);
  }

  void add_strings(JsonMembers strings) {
    strings["buffer_records"].for_each_element([&](JsonValue given) {
      Domain& domain = domains_.emplace_back(Domain{given["kind"].text()});
      given["operations"].for_each_element([&](JsonValue name) { domain.operations.push_back(name.text()); });
    });
    strings["marker_api"].for_each_element(
        [&](JsonValue pair) { messages_[number_in(pair["key"])] = pair["value"].text(); });
  }

  static Fields fields_of(JsonValue record) {
    Fields fields;
    record.for_each_member([&](std::string_view key, JsonValue value) {
      if (key == "kind") fields.kind = number_in(value);
      if (key == "operation") fields.operation = number_in(value);
      if (key == "thread_id") fields.tid = number_in(value);
      if (key == "correlation_id") fields.correlation = number_in(value, "internal");
      if (key == "stream_id") fields.stream = number_in(value);
      if (key == "src_agent_id") fields.source = number_in(value);
      if (key == "dst_agent_id") fields.target = number_in(value);
      if (key == "bytes") fields.bytes = number_in(value);
      if (key == "start_timestamp") fields.time.start_ns = value.integer().value_or(kTimeLimitNs);
      if (key == "end_timestamp") fields.time.end_ns = value.integer().value_or(kTimeLimitNs);
      if (key == "dispatch_info") fields.dispatch = value;
    });
    return fields;
  }

  std::string_view operation_of(const Fields& fields) const {
    if (fields.kind < 0 || fields.kind >= std::ssize(domains_)) return {};
    const std::vector<std::string>& names = domains_[static_cast<size_t>(fields.kind)].operations;
    return fields.operation >= 0 && fields.operation < std::ssize(names)
               ? names[static_cast<size_t>(fields.operation)]
               : std::string_view();
  }

  void add_kernel(const Fields& fields) {
    DeviceRecord task{.time = fields.time, .stream = fields.stream, .correlation = fields.correlation};
    fields.dispatch.for_each_member([&](std::string_view key, JsonValue value) {
      if (key == "agent_id")
        task.device = devices_.try_emplace(number_in(value), devices_.size()).first->second;
      if (key == "queue_id") task.queue = number_in(value);
      if (key == "grid_size") task.work_items = sizes_in(value);
      if (key == "workgroup_size") task.workgroup = sizes_in(value);
      if (key == "group_segment_size") task.shared_bytes = number_in(value);
      if (key != "kernel_id") return;
      const Symbol& symbol = symbols_[number_in(value)];
      task.name = symbol.name;
      task.registers = symbol.registers;
    });
    records_.add(task);
  }

  void add(std::string_view list, JsonValue record) {
    const Fields fields = fields_of(record);
    if (list == "kernel_dispatch") return add_kernel(fields);
    if (list == "memory_copy") {
      const auto device = devices_.find(devices_.contains(fields.source) ? fields.source : fields.target);
      return records_.add({.name = operation_of(fields),
                           .is_copy = true,
                           .time = fields.time,
                           .device = device != devices_.end() ? device->second : 0,
                           .stream = fields.stream,
                           .correlation = fields.correlation,
                           .bytes = fields.bytes});
    }
    const bool is_known = fields.kind >= 0 && fields.kind < std::ssize(domains_);
    const auto message = messages_.find(fields.correlation);
    records_.add(
        {is_known ? domains_[static_cast<size_t>(fields.kind)].name : list, operation_of(fields),
         message != messages_.end() ? message->second : std::string_view(), fields.time, fields.correlation},
        fields.tid);
  }

  ProcessRecords records_;
  std::map<int64_t, int32_t> devices_;  // by agent
  std::unordered_map<int64_t, Symbol> symbols_;
  std::vector<Domain> domains_;
  std::unordered_map<int64_t, std::string> messages_;  // by correlation id
};

}  // namespace

std::vector<Tables> read_json_results(const std::string& path, std::string_view text) {
  std::vector<Tables> processes;
  // Several results may have been joined into one file.
  for (size_t mark = text.find(kJsonMark); mark != std::string_view::npos; mark = text.find(kJsonMark)) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n:[", mark + kJsonMark.size()), text.size()));
    JsonScanner scanner(text);
    for (std::string_view process; scanner.peek() == '{';) {
      const std::string_view rest = text.substr(scanner.position());
      const bool is_whole = scanner.value(chrome::Within::array, process) == Scan::ok;
      processes.push_back(ProcessReader().read(JsonValue(is_whole ? process : rest)));
      if (is_whole) continue;
      processes.back().quality.mark_incomplete(
          path + ": it is cut short or damaged; the records before that were read");
      return processes;
    }
    text.remove_prefix(scanner.position());
  }
  return processes;
}

}  // namespace opscope::rocprof
