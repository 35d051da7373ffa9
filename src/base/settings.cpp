#include "base/settings.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/process.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

void complain_of_misspelt_variables(const std::function<void(const std::string&)>& complain) {
  constexpr std::string_view kPrefix = "OPSCOPE_";
  std::vector<std::string_view> names;
  for (const Option& option : all_options()) names.push_back(option.name);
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

std::string Settings::variable(std::string_view key) {
  std::string name = "OPSCOPE_";
  for (const char c : key) name += c == '_' ? c : static_cast<char>(c - 'a' + 'A');
  return name;
}

void Settings::set(std::string_view name, std::string_view value) {
  const Option& option = option_named(name);
  if (value.empty()) return;
  values_.insert_or_assign(option.name, option.parse(value));
  if (option.name != "preset") return;
  values_["kinds"] = value == "host" || value == "both" ? "all" : "none";
  values_["devices"] = value == "device" || value == "both" ? "all" : "none";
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
  for (const Option& key : all_options())
    take(key.name, [&](std::string_view value) { set(key.name, value); });
  complain_of_misspelt_variables(complain);
}

std::string_view Settings::get(std::string_view name) const {
  const Option& key = option_named(name);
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
