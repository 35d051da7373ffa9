#include "recorder/control/options.hpp"

#include "base/process.hpp"
#include "recorder/control/session.hpp"
#include "recorder/failure.hpp"

namespace opscope::recorder {

namespace {

void run_apart_if_file(std::string_view json, const std::function<void()>& read) {
  const bool is_file = !json.empty() && !trim(json).starts_with('{');
  is_file ? run_apart(read) : read();
}

}  // namespace

// Each client reads the variables again, and one warning is enough.
Settings settings_from(const opscope_options* options) {
  static std::atomic<bool> warned = false;
  std::vector<std::string> faults;
  Settings settings;
  run_apart_if_file(environment("OPSCOPE_OPTIONS"), [&] {
    settings.set_from_environment([&](const std::string& fault) { faults.push_back(fault); });
  });
  if (!faults.empty() && !warned.exchange(true)) {
    for (const std::string& fault : faults) warn(fault + "; it is ignored");
  }
  if (options == nullptr) return settings;
  const opscope_options& given = OPSCOPE_SIZED(options, opscope_options, json);
  for (const auto& [key, value] : {std::pair<std::string_view, const char*>("json", given.json),
                                   {"output", given.output},
                                   {"job_id", given.job_id},
                                   {"preset", given.preset},
                                   {"kinds", given.kinds},
                                   {"devices", given.devices},
                                   {"on_full", given.on_full},
                                   {"pool_size", given.pool_size}}) {
    if (text_or_empty(value).empty()) continue;
    try {
      key == "json" ? run_apart_if_file(value, [&] { settings.set_json(given.json); })
                    : settings.set(key, value);
    } catch (const Error& error) {
      refuse_argument(concat(key, ": ", error.what()));
    }
  }
  return settings;
}

std::string default_job_id() {
  // MindSpore's launchers set this.
  if (const std::string_view id = environment("JOB_ID"); !id.empty()) return std::string(id.substr(0, 255));
  if (std::optional<std::string> id = launcher_job_id()) return *id;
  // Processes that descend from the one that was given OPSCOPE_OUTPUT are one job.
  const std::string assignment = concat("OPSCOPE_OUTPUT=", environment("OPSCOPE_OUTPUT"));
  const std::vector<ProcessIdentity> lineage = process_lineage();
  size_t root = 0;
  while (root + 1 < lineage.size() && started_with(lineage[root + 1].pid, assignment)) ++root;
  return host_name() + "-" + std::to_string(lineage[root].pid) + "-" +
         std::to_string(lineage[root].start_ticks);
}

std::string option_in_force(StateLock& lock, std::string_view key) {
  if (key == "file") return session_file(lock);
  try {
    const Settings* const settings = session_settings(lock);
    return settings != nullptr ? std::string(settings->get(key))
                               : std::string(settings_from(nullptr).get(key));
  } catch (const Error& error) {
    throw Failure(OPSCOPE_ERROR_NOT_FOUND, error.what());
  }
}

}  // namespace opscope::recorder
