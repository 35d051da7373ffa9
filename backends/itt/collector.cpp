// A collector for Intel's ITT. Each library that has a static copy of ITT loads it through
// INTEL_LIBITTNOTIFY64. It records OpenVINO's inferences and nodes, and oneDNN's primitives.

#include <opscope/opscope.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

namespace {

// The starts of ITT's structures, as in ittnotify.h and ittnotify_config.h.
struct Domain {
  int is_on;
  const char* name;
  std::array<void*, 8> rest;
};
struct StringHandle {
  const char* text;
  std::array<void*, 8> rest;
};
struct TaskId {
  std::array<uint64_t, 3> words;
};
struct Function {
  const char* name;
  void** pointer;
  void *first, *null;
  int group;
};
struct Global {
  std::array<unsigned char, 8> magic;
  std::array<long, 6> versions_and_states;
  pthread_mutex_t mutex;
  void *library, *error_handler, *path;
  Function* functions;
};
constexpr std::array<unsigned char, 8> kMagic = {0xED, 0xAB, 0xAB, 0xEC, 0x0D, 0xEE, 0xDA, 0x30};

enum class Role : uint8_t { none, inference, node_type, node_name, primitive };

Role role_of(std::string_view domain) {
  if (domain == "dnnl::primitive::execute") return Role::primitive;
  if (domain.starts_with("ov::op::"))
    return domain.ends_with("::exec")      ? Role::node_type
           : domain.ends_with("::details") ? Role::node_name
                                           : Role::none;
  return domain.starts_with("ov::phases::") && domain.ends_with("::inference") ? Role::inference : Role::none;
}

// ITT never frees a handle, and its callers may keep one for good.
struct Handles {
  std::mutex mutex;
  std::map<std::string, Domain, std::less<>> domains;
  std::map<std::string, StringHandle, std::less<>> strings;
  std::map<const StringHandle*, int64_t> inferences;
};

Handles& handles() {
  static Handles* const only = [] {
    pthread_atfork([] { handles().mutex.lock(); }, [] { handles().mutex.unlock(); },
                   [] { handles().mutex.unlock(); });
    return new Handles;
  }();
  return *only;
}

// Its nodes say more than the primitives in them.
std::atomic<bool> has_openvino = false;
std::atomic<int64_t> steps_begun = 0;

// Of the tasks of each role that are open on a thread, the outermost is recorded.
struct Open {
  opscope_step step;
  int inferences, nodes, primitives;  // how many are open
  std::string_view node_type;
  opscope_scope layer, op, primitive;
};
constinit thread_local Open tasks{};

Domain* create_domain(const char* name) try {
  if (name == nullptr) return nullptr;
  const std::lock_guard lock(handles().mutex);
  auto& [text, domain] = *handles().domains.try_emplace(name).first;
  domain.is_on = role_of(text) != Role::none ? 1 : 0;
  domain.name = text.c_str();
  return &domain;
} catch (const std::exception&) {
  return nullptr;
}

StringHandle* create_string(const char* name) try {
  constexpr size_t kMostStrings = 1 << 18;
  if (name == nullptr) return nullptr;
  const std::lock_guard lock(handles().mutex);
  auto& strings = handles().strings;
  auto& [text, handle] =
      *strings
           .try_emplace(strings.size() < kMostStrings || strings.contains(name) ? name : "(too many names)")
           .first;
  handle.text = text.c_str();
  return &handle;
} catch (const std::exception&) {
  return nullptr;
}

// The task is named like "SyncInferenceCPU::infer::Model1".
void begin_inference(const StringHandle* name) try {
  has_openvino = true;
  if (tasks.inferences++ > 0) return;
  std::unique_lock lock(handles().mutex);
  const bool is_first = handles().inferences[name]++ == 0;
  lock.unlock();
  const std::string_view text = name->text;
  const std::string_view label = text.substr(text.rfind(':') + 1);
  tasks.step = opscope_step_begin(steps_begun++, label.data(), label.size(),
                                  OPSCOPE_STEP_IMPLIED | (is_first ? OPSCOPE_STEP_WARMUP : 0));
} catch (const std::exception&) {
  // The step is not recorded, and its nodes are.
}

void begin_primitive(std::string_view kind) {
  constexpr std::string_view kPrefix = "dnnl::";
  std::array<char, 64> name{};
  const size_t length =
      kPrefix.copy(name.data(), name.size()) + kind.copy(&name[kPrefix.size()], name.size() - kPrefix.size());
  tasks.primitive = opscope_begin(OPSCOPE_KIND_OP, name.data(), length, nullptr, 0);
}

void begin_task(const Domain* domain, TaskId /*id*/, TaskId /*parent*/, const StringHandle* name) {
  if (domain == nullptr || domain->name == nullptr || name == nullptr || name->text == nullptr) return;
  const std::string_view text = name->text;
  switch (role_of(domain->name)) {
    case Role::inference:
      return begin_inference(name);
    case Role::node_type:
      tasks.node_type = text.substr(0, text.find("::"));
      return;
    case Role::node_name:
      // A loop's body has nodes of its own, whose time stays with the loop.
      if (tasks.nodes++ > 0) return;
      tasks.layer = opscope_begin(OPSCOPE_KIND_MODULE, text.data(), text.size(), nullptr, 0);
      tasks.op = opscope_begin(OPSCOPE_KIND_OP, tasks.node_type.data(), tasks.node_type.size(), nullptr, 0);
      return;
    case Role::primitive:
      if (tasks.primitives++ == 0 && !has_openvino) begin_primitive(text);
      return;
    case Role::none:
      return;
  }
}

bool closes_outermost(int& depth) { return depth > 0 && --depth == 0; }

void end_task(const Domain* domain) {
  const Role role = domain != nullptr && domain->name != nullptr ? role_of(domain->name) : Role::none;
  if (role == Role::inference && closes_outermost(tasks.inferences))
    opscope_step_end(std::exchange(tasks.step, {}));
  if (role == Role::primitive && closes_outermost(tasks.primitives))
    opscope_end(std::exchange(tasks.primitive, {}));
  if (role == Role::node_name && closes_outermost(tasks.nodes)) {
    opscope_end(tasks.op);
    opscope_end(tasks.layer);
  }
}

}  // namespace

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((visibility("default"))) void __itt_api_init(const Global* global, int /*groups*/) {
  if (global == nullptr || global->magic != kMagic) return;
  const std::array<std::pair<std::string_view, void*>, 4> own = {
      {{"__itt_domain_create", reinterpret_cast<void*>(create_domain)},
       {"__itt_string_handle_create", reinterpret_cast<void*>(create_string)},
       {"__itt_task_begin", reinterpret_cast<void*>(begin_task)},
       {"__itt_task_end", reinterpret_cast<void*>(end_task)}}};
  for (const Function* function = global->functions; function->name != nullptr; ++function) {
    const auto* const found =
        std::ranges::find(own, function->name, &std::pair<std::string_view, void*>::first);
    *function->pointer = found != own.end() ? found->second : function->null;
  }
}
