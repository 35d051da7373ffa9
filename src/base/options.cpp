#include "base/options.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.hpp"
#include "base/kind.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

[[noreturn]] void refuse(std::string_view value, std::string_view wanted) {
  throw Error(concat("'", value, "' is not ", wanted));
}

// A runtime's own kinds are not known yet, so only a slip of the pen can be refused here.
std::string checked_kinds(std::string_view list) {
  for (const std::string_view word : registered_kinds_in(list)) {
    const std::string_view known = nearest(word, kKindNames);
    if (is_kind_name(word) && edit_distance(word, known) > (word.size() > 5 ? 2 : 1)) continue;
    std::string wanted = "a kind; give all, none, a kind that the program registers, or some of";
    for (const std::string_view name : kKindNames) wanted.append(" ").append(name);
    refuse(word, wanted);
  }
  return std::string(list);
}

// The program may change its working directory afterwards.
std::string absolute(std::string_view path) {
  std::error_code error;
  const std::filesystem::path whole = std::filesystem::absolute(path, error);
  if (error) refuse(path, "a path that can be reached from the working directory");
  return whole;
}

std::string absolute_each(std::string_view paths) {
  std::string list;
  for (const std::string_view path : split(paths, ':')) {
    if (!path.empty())
      list.append(list.empty() ? "" : ":").append(path == "cuda" ? std::string(path) : absolute(path));
  }
  return list;
}

std::string kept_if(bool is_good, std::string_view value, std::string_view wanted) {
  if (!is_good) refuse(value, wanted);
  return std::string(value);
}

template <typename Number>
bool is_within(std::optional<Number> value, int64_t least, int64_t most = INT64_MAX) {
  return value && std::cmp_greater_equal(*value, least) && std::cmp_less_equal(*value, most);
}

std::string checked_devices(std::string_view list) {
  parse_devices(list);
  return std::string(list);
}

constexpr int64_t kOneSecondNs = 1'000'000'000;
constexpr Option::Type kSwitch{"on|off"}, kDirectory{"DIR", absolute},
    kPaths{"PATH[:PATH]", absolute_each, ':'};
constexpr Option::Type kKinds{"LIST", checked_kinds, ',', "none"},
    kDevices{"LIST", checked_devices, ',', "none"};
constexpr Option::Type kJobId{"ID", [](std::string_view value) {
                                return kept_if(value.size() <= 255, value, "a job id of at most 255 bytes");
                              }};
constexpr Option::Type kSteps{"N", [](std::string_view value) {
                                return kept_if(is_within(parse_integer(value), 0), value,
                                               "a number of steps");
                              }};
constexpr Option::Type kRate{"N", [](std::string_view value) {
                               return kept_if(is_within(parse_integer(value), 1, 10'000), value,
                                              "a number of samples a second from 1 to 10000");
                             }};
constexpr Option::Type kTime{"TIME", [](std::string_view value) {
                               return kept_if(is_within(parse_duration_ns(value), kOneSecondNs), value,
                                              "a time of a second or more, such as 10m");
                             }};
constexpr Option::Type kTimeOrAll{"TIME|all", [](std::string_view value) {
                                    return kept_if(
                                        value == "all" || is_within(parse_duration_ns(value), kOneSecondNs),
                                        value, "a time of a second or more, such as 10m, or all");
                                  }};
constexpr Option::Type kPoolSize{"SIZE", [](std::string_view value) {
                                   return kept_if(is_within(parse_bytes(value), 32 << 10, 1 << 30), value,
                                                  "a size from 32KB to 1GB");
                                 }};
constexpr Option::Type kCap{"SIZE", [](std::string_view value) {
                              return kept_if(value == "none" || is_within(parse_bytes(value), 4 << 20), value,
                                             "a size of 4MB or more, such as 200MB, or none");
                            }};
constexpr Option::Type kThreshold{
    "TIME|Nx", [](std::string_view value) {
      return kept_if(parse_threshold(value).has_value(), value,
                     "a time, such as 500ms, or a multiple of the median above 1, such as 3x");
    }};

constexpr Option kOptions[] = {
    {"output", kDirectory, "", "The trace's directory (default: opscope-DATE-TIME)"},
    {"job_id", kJobId, "", "Runs with one job id share a directory"},
    {"preset", {"host|device|both|off"}, "both", "Record scopes, device tasks or both (default: both)"},
    {"kinds", kKinds, "all", "The kinds of scope to record, as user,data or -op (default: all)"},
    {"devices", kDevices, "all", "The devices to record, as 0,4-7 or none (default: all)"},
    {"memory", kSwitch, "off", "Record PyTorch's allocations (default: off)"},
    {"stacks", kSwitch, "on", "Sample Python's stacks, and what each process uses (default: on)"},
    {"sample_rate", kRate, "100", "Samples a second (default: 100)"},
    {"skip_steps", kSteps, "0", "Record nothing until so many steps have passed"},
    {"record_steps", kSteps, "0", "Record only so many steps"},
    {"keep", kTime, "", "Flight mode: keep only the newest detail, as 10m, and a row for every step"},
    {"max_size", kCap, "", "The most that DIR may hold, as 200MB, or none (default: 4GB)"},
    {"detail_for", kTimeOrAll, "45s",
     "Record every operator for so long, and then turn light (default: 45s)"},
    {"detail_every", kSteps, "0",
     "Be light from the start: record operators, layers and tasks in one step of N"},
    {"light_tasks", kSwitch, "",
     "In light mode, record every step's tasks (default: unless that is costly, or with --detail-every)"},
    {"slow", kThreshold, "",
     "Keep a step that is slower than this, as 2s, or 3x the median, and detail the next"},
    {"slow_scope", {"GLOB"}, "", "Judge the scopes whose names match in place of steps"},
    {"runtimes", kSwitch, "on",
     "Record generate, JAX, ONNX Runtime, llama.cpp, OpenVINO and oneDNN (default: on)"},
    {"cuda", kSwitch, "on", "Record CUDA through CUPTI (default: on)"},
    {"opencl", kSwitch, "on", "Record OpenCL through its loader (default: on)"},
    {"nvtx_in", kSwitch, "on", "Record the program's NVTX ranges (default: on)"},
    {"nvtx", kSwitch, "off", "Show scopes to Nsight too (default: off)"},
    {"backends", kPaths, "", "Shared objects that hold device back ends"},
    {"forward_point", {"NODE"}, "", "The node with which a step's forward pass starts", "fp_point"},
    {"backward_point", {"NODE"}, "", "The node with which its backward pass ends", "bp_point"},
    {"pool_size", kPoolSize, "16MB", "Each process's buffer for events (default: 16MB)"},
    {"on_full", {"drop|wait"}, "drop", "When that is full: drop and count, or block (default: drop)"},
    {"pool_dir", kDirectory},
    {"clock", {"auto|monotonic"}, "auto"},
    {"cupti", {"PATH", absolute}},
    {"paused", kSwitch, "off"},
    {"tasks", kSwitch, "on", "", "task_trace"},
    {"stream_steps", kSwitch, "on", "", "training_trace"},
    {"task_counters", {"TEXT"}, "", "", "aic_metrics"},
    {"device_cpu", kSwitch, "off", "", "aicpu"},
};

}  // namespace

std::string Option::parse(std::string_view value) const {
  if (type.parse != nullptr) return type.parse(value);
  const std::vector<std::string_view> choices = split(type.placeholder, '|');
  std::string wanted = concat("one of ", type.placeholder);
  std::ranges::replace(wanted, '|', ',');
  return kept_if(choices.size() == 1 || std::ranges::find(choices, value) != choices.end(), value, wanted);
}

std::span<const Option> all_options() { return kOptions; }

const Option& option_named(std::string_view name) {
  for (const Option& option : kOptions) {
    if (name == option.name || (!name.empty() && name == option.graph_engine_name)) return option;
  }
  std::vector<std::string_view> names;
  for (const Option& option : kOptions) {
    names.push_back(option.name);
    if (!option.graph_engine_name.empty()) names.push_back(option.graph_engine_name);
  }
  throw Error(
      concat("there is no option '", name, "'; the nearest is '", nearest(to_lower(name), names), "'"));
}

std::string_view without_sign(std::string_view word) {
  return trim(word).substr(trim(word).starts_with('-') ? 1 : 0);
}

std::bitset<kDeviceLimit> parse_devices(std::string_view list) {
  std::bitset<kDeviceLimit> devices;
  if (list == "all" || list == "none") return list == "all" ? ~devices : devices;
  for (const std::string_view word : split(list, ',')) {
    const std::vector<std::string_view> ends = split(word, '-');
    const std::optional<size_t> first = parse_integer<size_t>(trim(ends.front()));
    const std::optional<size_t> last = parse_integer<size_t>(trim(ends.back()));
    if (ends.size() > 2 || !first || !last || *first > *last || *last >= kDeviceLimit) {
      refuse(list, "all, none, or a list of devices below 256 such as 0,4-7");
    }
    for (size_t device = *first; device <= *last; ++device) {
      if (devices[device])
        throw Error(concat("'", list, "' names device ", std::to_string(device), " twice"));
      devices.set(device);
    }
  }
  return devices;
}

std::optional<Threshold> parse_threshold(std::string_view text) {
  // A bare 3 may be a slip for 3x.
  if (text.empty() || (text.back() >= '0' && text.back() <= '9')) return std::nullopt;
  if (!text.ends_with('x')) {
    const int64_t duration_ns = parse_duration_ns(text).value_or(0);
    return duration_ns > 0 ? std::optional(Threshold{.duration_ns = duration_ns}) : std::nullopt;
  }
  double multiple = 0;
  const auto [end, error] = std::from_chars(text.data(), &text.back(), multiple);
  if (error != std::errc{} || end != &text.back() || !(multiple > 1 && multiple < 1e9)) return std::nullopt;
  return Threshold{.multiple = multiple};
}

std::vector<std::string_view> registered_kinds_in(std::string_view list) {
  std::vector<std::string_view> names;
  for (const std::string_view word : split(list, ',')) {
    const std::string_view name = without_sign(word);
    if (name != "all" && name != "none" && !parse_kind(name)) names.push_back(name);
  }
  return names;
}

}  // namespace opscope
