#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/kind.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

struct Key {
  std::string_view name;
  std::string_view by_default;
  std::string_view choices;  // none if any text will do, or set() checks it
  std::string_view graph_engine_name;
};

constexpr std::string_view kOnOrOff = "on,off";
constexpr Key kKeys[] = {
    {"output"},
    {"job_id"},
    {"preset", "both", "host,device,both,off"},
    {"kinds", "all"},
    {"devices", "all"},
    {"on_full", "drop", "drop,wait"},
    {"pool_size", "16MB"},
    {"pool_dir"},
    {"clock", "auto", "auto,monotonic"},
    {"backends"},
    {"opencl", "on", kOnOrOff},
    {"nvtx", "off", kOnOrOff},
    {"nvtx_in", "on", kOnOrOff},
    {"cuda", "on", kOnOrOff},
    {"cupti"},
    {"runtimes", "on", kOnOrOff},
    {"memory", "off", kOnOrOff},
    {"stacks", "on", kOnOrOff},
    {"sample_rate", "100"},
    {"skip_steps", "0"},
    {"record_steps", "0"},
    {"detail_for", "45s"},
    {"detail_every", "0"},
    {"light_tasks", "", kOnOrOff},
    {"keep"},
    {"max_size"},
    {"slow"},
    {"slow_scope"},
    {"paused", "off", kOnOrOff},
    {"tasks", "on", kOnOrOff, "task_trace"},
    {"stream_steps", "on", kOnOrOff, "training_trace"},
    {"forward_point", "", "", "fp_point"},
    {"backward_point", "", "", "bp_point"},
    {"task_counters", "", "", "aic_metrics"},
    {"device_cpu", "off", kOnOrOff, "aicpu"},
};

const Key& key_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Key& key : kKeys) {
    if (name == key.name || (!name.empty() && name == key.graph_engine_name)) return key;
    names.push_back(key.name);
    if (!key.graph_engine_name.empty()) names.push_back(key.graph_engine_name);
  }
  throw Error(
      concat("there is no option '", name, "'; the nearest is '", nearest(to_lower(name), names), "'"));
}

[[noreturn]] void refuse(std::string_view value, std::string_view wanted) {
  throw Error(concat("'", value, "' is not ", wanted));
}

std::string_view without_sign(std::string_view word) {
  return trim(word).substr(trim(word).starts_with('-') ? 1 : 0);
}

// A runtime's own kinds are not known yet, so only a slip of the pen can be refused here.
void check_kinds(std::string_view list) {
  for (const std::string_view word : registered_kinds_in(list)) {
    const std::string_view known = nearest(word, kKindNames);
    if (is_kind_name(word) && edit_distance(word, known) > (word.size() > 5 ? 2 : 1)) continue;
    std::string wanted = "a kind; give all, none, a kind that the program registers, or some of";
    for (const std::string_view name : kKindNames) wanted.append(" ").append(name);
    refuse(word, wanted);
  }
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

void complain_of_misspelt_variables(const std::function<void(const std::string&)>& complain) {
  constexpr std::string_view kPrefix = "OPSCOPE_";
  std::vector<std::string_view> names = Settings::keys();
  names.insert(names.end(), {"options", "cache_dir", "torch_adapter", "tools_dir", "build_dir", "run"});
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view variable = std::string_view(*entry).substr(0, std::string_view(*entry).find('='));
    if (!variable.starts_with(kPrefix)) continue;
    // A program may have variables of its own under this prefix, so only a near miss is an error.
    const std::string name = to_lower(variable.substr(kPrefix.size()));
    const std::string_view known = nearest(name, names);
    if (name != known && edit_distance(name, known) <= 2) {
      complain(concat(variable, ": there is no such variable; the nearest is ", Settings::variable(known)));
    }
  }
}

}  // namespace

std::vector<std::string_view> registered_kinds_in(std::string_view list) {
  std::vector<std::string_view> names;
  for (const std::string_view word : split(list, ',')) {
    const std::string_view name = without_sign(word);
    if (name != "all" && name != "none" && !parse_kind(name)) names.push_back(name);
  }
  return names;
}

std::vector<std::string_view> Settings::keys() {
  std::vector<std::string_view> names;
  for (const Key& key : kKeys) names.push_back(key.name);
  return names;
}

std::string Settings::variable(std::string_view key) {
  std::string name = "OPSCOPE_";
  for (const char c : key) name += c == '_' ? c : static_cast<char>(c - 'a' + 'A');
  return name;
}

std::string_view Settings::canonical(std::string_view name) { return key_named(name).name; }

void Settings::set(std::string_view name, std::string_view value) {
  const Key& key = key_named(name);
  if (value.empty()) return;
  const std::vector<std::string_view> choices = split(key.choices, ',');
  if (!key.choices.empty() && std::ranges::find(choices, value) == choices.end()) {
    refuse(value, concat("one of ", key.choices));
  }
  std::string text(value);
  if (key.name == "output" || key.name == "pool_dir" || key.name == "cupti") {
    text = absolute(value);
  } else if (key.name == "backends") {
    text = absolute_each(value);
  } else if (key.name == "job_id") {
    if (value.size() > 255) refuse(value, "a job id of at most 255 bytes");
  } else if (key.name == "preset") {
    values_["kinds"] = value == "host" || value == "both" ? "all" : "none";
    values_["devices"] = value == "device" || value == "both" ? "all" : "none";
  } else if (key.name == "kinds") {
    check_kinds(value);
  } else if (key.name == "devices") {
    parse_devices(value);
  } else if (key.name == "pool_size") {
    const uint64_t bytes = parse_bytes(value).value_or(0);
    if (bytes < (32 << 10) || bytes > (1 << 30)) refuse(value, "a size from 32KB to 1GB");
  } else if (key.by_default == "0") {
    if (parse_integer(value).value_or(-1) < 0) refuse(value, "a number of steps");
  } else if (key.name == "sample_rate") {
    if (const int64_t rate = parse_integer(value).value_or(0); rate < 1 || rate > 10'000)
      refuse(value, "a number of samples a second from 1 to 10000");
  } else if (key.name == "keep") {
    if (parse_duration_ns(value).value_or(0) < 1'000'000'000)
      refuse(value, "a time of a second or more, such as 10m");
  } else if (key.name == "detail_for") {
    if (value != "all" && parse_duration_ns(value).value_or(0) < 1'000'000'000)
      refuse(value, "a time of a second or more, such as 10m, or all");
  } else if (key.name == "max_size") {
    if (value != "none" && parse_bytes(value).value_or(0) < (4 << 20))
      refuse(value, "a size of 4MB or more, such as 200MB, or none");
  } else if (key.name == "slow") {
    if (!parse_threshold(value))
      refuse(value, "a time, such as 500ms, or a multiple of the median above 1, such as 3x");
  }
  values_[key.name] = std::move(text);
}

void Settings::set_from_environment(const std::function<void(const std::string&)>& complain) {
  const auto take = [&](std::string_view key, auto set_it) {
    const std::string name = variable(key);
    try {
      if (const std::string_view value = environment(name.c_str()); !value.empty()) set_it(value);
    } catch (const Error& error) {
      complain(name + ": " + error.what());
    }
  };
  take("options", [&](std::string_view source) { set_json(source); });
  for (const Key& key : kKeys) take(key.name, [&](std::string_view value) { set(key.name, value); });
  complain_of_misspelt_variables(complain);
}

std::string_view Settings::get(std::string_view name) const {
  const Key& key = key_named(name);
  const auto found = values_.find(key.name);
  return found != values_.end() ? found->second : key.by_default;
}

uint64_t Settings::pool_bytes() const { return parse_bytes(get("pool_size")).value_or(0); }

int64_t Settings::count(std::string_view name) const { return parse_integer(get(name)).value_or(0); }

int64_t Settings::keep_ns() const { return parse_duration_ns(get("keep")).value_or(0); }

std::optional<int64_t> Settings::opening_ns() const {
  const bool has_chosen = count("detail_every") > 0 || count("record_steps") > 0 || is_on("nvtx");
  return has_chosen ? std::nullopt : parse_duration_ns(get("detail_for"));
}

bool Settings::has_light_tasks() const { return keeps_light_tasks(get("light_tasks"), get("detail_every")); }

uint64_t Settings::max_bytes() const { return parse_bytes(get("max_size")).value_or(0); }

std::optional<Threshold> Settings::slow() const {
  return parse_threshold(get("slow").empty() && !get("slow_scope").empty() ? "3x" : get("slow"));
}

std::bitset<kDeviceLimit> Settings::devices() const { return parse_devices(get("devices")); }

bool Settings::selects_kind(std::string_view name) const {
  const std::string_view list = get("kinds");
  bool selected = trim(list).starts_with('-');
  for (const std::string_view word : split(list, ',')) {
    if (without_sign(word) == "all" || without_sign(word) == name) selected = !trim(word).starts_with('-');
  }
  return selected;
}

}  // namespace opscope
