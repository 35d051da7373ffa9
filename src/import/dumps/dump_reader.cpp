#include "import/dumps/dump_reader.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "import/chrome/parser.hpp"
#include "import/dumps/flight_recorder.hpp"
#include "import/dumps/memory_snapshot.hpp"
#include "import/input.hpp"
#include "import/input_ranks.hpp"
#include "import/text_match.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

std::string_view json_in(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  return trim(text);
}

bool is_dump_file(const InputFile& file) {
  if (pickle::begins_pickle(file.head)) return file.named || is_pickled_dump(file.head);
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

bool is_flight_recorder(pickle::Value root) {
  return root["pg_config"] || root["pg_status"] || (root["entries"].is_array() && root["version"]);
}

Tables read_pickled_dump(const std::filesystem::path& path, pickle::Value root) {
  if (is_flight_recorder(root)) return with_rank(dumps::read_flight_recorder(root), path);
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

// The view lasts until the thread's next call. A job has thousands of dumps, and new memory for each would
// cost more than reading it.
std::string_view bytes_of_dump(const std::filesystem::path& path, Progress* progress, std::string& large) {
  constexpr size_t kKeptBytes = 4 << 20;
  thread_local const std::unique_ptr<char[]> kept(new char[kKeptBytes]);
  InputStream input(path, progress);
  const std::string_view first(kept.get(), input.read({kept.get(), kKeptBytes}));
  if (first.size() == kKeptBytes) large = concat(first, input.read_rest());
  if (!input.damage().empty()) throw Error(input.damage());
  return large.empty() ? first : large;
}

}  // namespace

bool is_pickled_dump(std::string_view head) {
  return pickle::begins_pickle(head) &&
         contains_any(head, {"pg_config", "profiling_name", "device_traces", "total_size"});
}

Tables read_dump(const std::filesystem::path& path, std::string_view bytes) {
  if (!pickle::begins_pickle(bytes)) return read_json_dump(path, json_in(bytes));
  return read_pickled_dump(path, pickle::Document(path, bytes).root());
}

Tables outline_dump(const std::filesystem::path& path, std::string_view bytes) {
  if (!pickle::begins_pickle(bytes)) return read_dump(path, bytes);
  const auto has_finished = [](pickle::Value call) { return call["state"].bare() == "completed"; };
  const pickle::Document document(path, bytes, pickle::Abridging{"entries", has_finished});
  Tables tables = read_pickled_dump(path, document.root());
  if (document.left_out() == 0) return tables;
  tables.quality.events += document.left_out();
  make_outline(tables, [path](Window /*window*/) {
    std::string large;
    return read_dump(path, bytes_of_dump(path, nullptr, large));
  });
  tables.stretches = {{}};
  return tables;
}

std::vector<ReadJob> claim_dump_files(std::vector<InputFile>& files) {
  std::vector<ReadJob> jobs;
  std::erase_if(files, [&](const InputFile& file) {
    if (!is_dump_file(file)) return false;
    const auto read = [path = file.path](Progress& progress) {
      std::string large;
      std::vector<Tables> tables;
      tables.push_back(outline_dump(path, bytes_of_dump(path, &progress, large)));
      return tables;
    };
    jobs.push_back({.path = file.path, .stored_bytes = file.stored_bytes, .read = read, .stays_whole = true});
    return true;
  });
  return jobs;
}

}  // namespace opscope
