#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/options.hpp"

namespace opscope {

// How to record. Code, JSON, variables and `run`'s flags all set it through set(). Whatever is set later
// wins.
class Settings {
 public:
  // "pool_size" gives "OPSCOPE_POOL_SIZE".
  static std::string variable(std::string_view key);

  // These throw Error, with a message that says what the key takes.
  void set(std::string_view name, std::string_view value);
  // `source` is a JSON object, or the path of a file that holds one.
  void set_json(std::string_view source);
  // OPSCOPE_OPTIONS, and then each key's variable. A bad one is told to `complain`, and changes nothing.
  void set_from_environment(const std::function<void(const std::string&)>& complain);

  // The value as it was given, or its default.
  std::string_view get(std::string_view name) const;
  bool is_on(std::string_view name) const { return get(name) == "on"; }

  std::string output() const { return std::string(get("output")); }
  std::string job_id() const { return std::string(get("job_id")); }
  std::string pool_dir() const { return std::string(get("pool_dir")); }
  uint64_t pool_bytes() const;
  bool waits_when_full() const { return get("on_full") == "wait"; }
  bool may_use_counter() const { return get("clock") == "auto"; }
  int64_t count(std::string_view name) const;
  // Each is 0 where it sets no limit. With either, the recording is in flight mode.
  int64_t keep_ns() const;
  uint64_t max_bytes() const;
  // How long a busy program is recorded in full. Nothing, unless the recorder is to govern its own cost.
  std::optional<int64_t> opening_ns() const;
  bool has_light_tasks() const;
  std::optional<Threshold> slow() const;
  std::bitset<kDeviceLimit> devices() const;
  // An empty name stands for a kind that has not been registered yet.
  bool selects_kind(std::string_view name) const;

 private:
  std::map<std::string_view, std::string> values_;
};

// By the values of `light_tasks` and `detail_every`. Where a host runs ahead of its device, only its tasks
// tell how long a step took, so they are left out only for one who has asked for less, or where their back
// end wants that. The recorder then changes the option.
inline bool keeps_light_tasks(std::string_view light_tasks, std::string_view detail_every) {
  return light_tasks.empty() ? detail_every == "0" : light_tasks == "on";
}

}  // namespace opscope
