#pragma once

#include <map>
#include <string>
#include <tuple>

#include "analysis/durations.hpp"
#include "analysis/grouping.hpp"
#include "analysis/scopes/name_families.hpp"

namespace opscope {

struct OpTotals {
  Durations durations;         // of the finished scopes
  uint64_t unfinished = 0;     // still open at the end, and in no other figure but the device's
  int64_t total_ns = 0;        // a scope inside another of its row does not count again
  int64_t self_ns = 0;         // less the children's
  int64_t device_ns = 0;       // tasks launched anywhere under it
  int64_t self_device_ns = 0;  // tasks with no other scope but runtime calls between it and their launch
  double flops = 0;  // as count_flops estimates them; a scope inside another of its row does not count again

  void merge(const OpTotals& other);
};

struct OpsResult {
  using Key = std::tuple<std::string, ScopeKind, std::string>;  // name, kind, shape

  std::map<Key, OpTotals> rows;
  LargeFamilies families;
  KindNames kinds;
  int64_t device_ns = 0;             // of all tasks
  int64_t unlaunched_device_ns = 0;  // of tasks with no known launch
  int64_t replayed_device_ns = 0;    // of tasks that went to the scopes that they were captured under

  void merge(OpsResult other);
};

// Where the host's time went, and the device time that each scope caused. Scopes that had ended by `since_ns`
// are left out of the rows.
enum class Flops : bool { left_out, estimated };
// While a recording is light, a scope seems to spend by itself what its operators do. So that time is no part
// of self times, unless it is asked for or there is no other.
enum class LightTime : bool { left_out, counted };
OpsResult analyse_ops(const Tables& tables, GroupBy by, int64_t since_ns = INT64_MIN,
                      Flops flops = Flops::left_out, LightTime light = LightTime::left_out);

}  // namespace opscope
