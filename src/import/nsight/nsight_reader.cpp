#include "import/nsight/nsight_reader.hpp"

#include <fmt/format.h>

#include "import/nsight/event_tables.hpp"

namespace opscope {
namespace nsight {
namespace {

class NsightSource final : public database::EventSource {
 public:
  explicit NsightSource(database::Connection& connection) : session_(connection) {}

  std::string producer() const override { return "Nsight Systems"; }
  std::vector<database::EventTable> tables() const override { return event_tables(); }
  bool mark(const database::EventTable& table, const database::Row& row,
            database::Mark& mark) const override {
    return mark_row(session_, table, row, mark);
  }
  std::unique_ptr<database::PieceReader> begin_piece(TablesBuilder& builder) const override {
    return piece_reader(session_, builder);
  }
  void describe(TablesBuilder& builder) const override { session_.describe(builder); }

 private:
  Session session_;
};

// Any table may be absent. nvprof's files have tables of the same names, without the global ids.
bool is_export(const InputFile& file) {
  if (!file.database) return false;
  const auto is_there = [&](const database::EventTable& table) {
    return file.database->has(table.name, "globalPid") || file.database->has(table.name, "globalTid");
  };
  return file.database->has("StringIds") || std::ranges::any_of(event_tables(), is_there);
}

}  // namespace
}  // namespace nsight

std::vector<ReadJob> claim_nsight_files(std::vector<InputFile>& files) {
  const bool is_alone = std::ranges::count_if(files, nsight::is_export) == 1;
  const auto open = [](database::Connection& connection) {
    return std::make_shared<nsight::NsightSource>(connection);
  };
  std::vector<ReadJob> jobs;
  for (const InputFile& file : files) {
    if (nsight::is_export(file)) jobs.push_back(database::database_job(file, open, is_alone));
  }
  std::erase_if(files, nsight::is_export);
  return jobs;
}

std::string why_nsight_report(const InputFile& file) {
  const std::filesystem::path extension = file.path.extension();
  if (!file.head.starts_with("NVIDIA Tegra Profiler Report") && extension != ".nsys-rep" &&
      extension != ".qdrep")
    return "";
  return fmt::format(
      "{0}: it is a report of Nsight Systems; run `nsys export --type sqlite {0}` and give the "
      ".sqlite file",
      file.path.string());
}

}  // namespace opscope
