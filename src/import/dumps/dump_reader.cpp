#include "import/dumps/dump_reader.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/chrome/parser.hpp"
#include "import/dumps/flight_recorder.hpp"
#include "import/dumps/memory_snapshot.hpp"
#include "import/input.hpp"
#include "import/input_ranks.hpp"
#include "import/text_match.hpp"

namespace opscope {
namespace {

std::string_view json_in(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return trim(text);
}

bool is_dump_file(const InputFile& file) {
  if (pickle::begins_pickle(file.head))
    return file.named ||
           contains_any(file.head, {"pg_config", "profiling_name", "device_traces", "total_size"});
  return json_in(file.head).starts_with('{') &&
         contains_any(file.head, {"\"pg_status\"", "\"collective_seq_id\""}) &&
         !chrome::looks_like_trace(file.head);
}

// The flight recorder adds the rank to whatever prefix it was given.
std::optional<int32_t> number_ending(const std::filesystem::path& path) {
  std::filesystem::path name = path.filename();
  while (is_one_of(name.extension().string(), {".gz", ".zst", ".json", ".pkl", ".pickle"}))
    name = name.stem();
  const std::string text = name;
  const std::string digits = text.substr(text.find_last_not_of("0123456789") + 1);
  return digits.size() <= 6 ? parse_integer<int32_t>(digits) : std::nullopt;
}

Tables with_rank(Tables dump, const std::filesystem::path& path) {
  if (!dump.rank) dump.rank = rank_in_name(path);
  if (!dump.rank) dump.rank = number_ending(path);
  // Ranks that ask for the same at the same time are still no copies of each other.
  if (!dump.rank) identify_worker(dump, path);
  if (dump.worker) dump.worker->identity.insert(0, path.string());
  dump.quality.note("flight-recorder dumps hold no durations; `opscope status` says what hung");
  return dump;
}

Tables read_json_dump(const std::filesystem::path& path, std::string_view text) {
  std::string_view whole;
  if (chrome::JsonScanner(text).value(chrome::Within::array, whole) != chrome::Scan::ok)
    throw Error(path.string() + ": the dump is cut short or damaged; dump or copy it again");
  if (whole.size() < text.size())
    throw Error(path.string() + ": more follows the dump in it; give each rank's dump a file of its own");
  return with_rank(dumps::read_flight_recorder(chrome::JsonValue(whole)), path);
}

}  // namespace

Tables read_dump(const std::filesystem::path& path, std::string_view bytes) {
  if (!pickle::begins_pickle(bytes)) return read_json_dump(path, json_in(bytes));
  const pickle::Document document(path, bytes);
  const pickle::Value root = document.root();
  if (root["pg_config"] || root["pg_status"] || (root["entries"].is_array() && root["version"]))
    return with_rank(dumps::read_flight_recorder(root), path);
  bool is_snapshot = root["segments"].is_array();
  root.for_each_element(
      [&](pickle::Value segment) { is_snapshot = is_snapshot || segment["blocks"].is_array(); });
  if (!is_snapshot) {
    throw Error(path.string() +
                ": it is a pickle, but no flight-recorder dump or memory snapshot; give one of those");
  }
  Tables tables = dumps::read_memory_snapshot(path, root);
  if (tables.allocator_states.empty())
    throw Error(path.string() + ": the snapshot holds no memory; take it while the model is on the device");
  identify_worker(tables, path);
  tables.worker->identity.insert(0, path.string());
  return tables;
}

std::vector<ReadJob> claim_dump_files(std::vector<InputFile>& files) {
  std::vector<ReadJob> jobs;
  std::erase_if(files, [&](const InputFile& file) {
    if (!is_dump_file(file)) return false;
    const auto read = [path = file.path](Progress& progress) {
      InputStream input(path, &progress);
      const std::string bytes = input.read_rest();
      if (!input.damage().empty()) throw Error(input.damage());
      std::vector<Tables> tables;
      tables.push_back(read_dump(path, bytes));
      return tables;
    };
    jobs.push_back({.path = file.path, .stored_bytes = file.stored_bytes, .read = read, .stays_whole = true});
    return true;
  });
  return jobs;
}

}  // namespace opscope
