#include "import/ascend_db/ascend_db_reader.hpp"

#include "import/ascend/ascend_reader.hpp"
#include "import/ascend/file_kind.hpp"
#include "import/ascend_db/npu_tables.hpp"
#include "import/input_ranks.hpp"

namespace opscope {
namespace {

// Of one recording's forms, those that have the framework's events come first, and then the databases.
enum class AscendForm : uint8_t { framework_database, framework_timeline, msprof_database, other_text, none };

AscendForm form_of(const InputFile& file) {
  if (const auto& database = file.database) {
    if (!database->has("STRING_IDS")) return AscendForm::none;
    if (database->has("PYTORCH_API")) return AscendForm::framework_database;
    const bool has_events =
        database->has("TASK") || database->has("CANN_API") || database->has("COMMUNICATION_OP");
    return has_events ? AscendForm::msprof_database : AscendForm::none;
  }
  const ascend::FileKind kind = ascend::kind_of_file(file.head, file.named);
  if (kind == ascend::FileKind::framework_timeline) return AscendForm::framework_timeline;
  return kind != ascend::FileKind::other || lies_in_ascend_output(file.path) ? AscendForm::other_text
                                                                             : AscendForm::none;
}

}  // namespace

std::vector<ReadJob> claim_ascend_databases(std::vector<InputFile>& files) {
  if (std::ranges::none_of(
          files, [](const InputFile& file) { return file.database && form_of(file) != AscendForm::none; }))
    return {};
  const auto recording_of = [](const InputFile& file) {
    return std::pair(ascend_recording_root(file.path), rank_in_name(file.path));
  };
  std::map<decltype(recording_of(files.front())), AscendForm> best;
  for (const InputFile& file : files) {
    AscendForm& form = best.try_emplace(recording_of(file), AscendForm::none).first->second;
    form = std::min(form, form_of(file));
  }
  std::vector<ReadJob> jobs;
  std::erase_if(files, [&](const InputFile& file) {
    const auto recording = recording_of(file);
    const AscendForm form = form_of(file), chosen = best.at(recording);
    if (form == AscendForm::none) return false;
    if (!file.database)
      return chosen == AscendForm::framework_database || chosen == AscendForm::msprof_database;
    const std::optional<int32_t> rank = recording.second ? recording.second : ascend_rank_of(recording.first);
    const auto open = [rank](database::Connection& connection) {
      return ascend_db::open_source(connection, rank);
    };
    if (form == chosen) jobs.push_back(database::database_job(file, open, false));
    return true;
  });
  return jobs;
}

}  // namespace opscope
