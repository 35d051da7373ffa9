#include "import/input_ranks.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/text.hpp"

namespace opscope {
namespace {

constexpr std::string_view kDigits = "0123456789";

// XProf writes DIRECTORY/plugins/profile/TIME/FILE.
constexpr int kMaxLevelsToRank = 4;

// The whole name must be the rank, as a run's directory may be called "lora_rank8".
std::optional<int32_t> rank_in_directories(const std::filesystem::path& file) {
  std::error_code ignored;
  std::filesystem::path directory = absolute(file, ignored).lexically_normal();
  for (int level = 0; level < kMaxLevelsToRank; ++level) {
    directory = directory.parent_path();
    const std::string name = to_lower(directory.filename().string());
    if (!name.starts_with("rank") || name.find_first_not_of(kDigits, 5) != std::string::npos) continue;
    if (const auto rank = rank_in_name(directory)) return rank;
  }
  return std::nullopt;
}

// PyTorch's TensorBoard handler writes WORKER.TIME.pt.trace.json, and XProf writes HOST.trace.json.
std::string_view worker_in_name(std::string_view name, std::string_view producer) {
  if (const size_t end = name.find(".pt.trace.json"); end != std::string_view::npos) {
    const size_t time = name.substr(0, end).find_last_not_of(kDigits);
    return time != std::string_view::npos && name[time] == '.' ? name.substr(0, time) : "";
  }
  const size_t end = name.find(".trace.json");
  return end != std::string_view::npos && producer.find("XProf") != std::string_view::npos
             ? name.substr(0, end)
             : "";
}

const Process* busiest_process(const Tables& tables) {
  Column<ProcessId, size_t> scopes(tables.processes.size());
  for (const ThreadId thread : tables.scopes.thread) ++scopes[tables.threads[thread].process];
  if (scopes.empty()) return nullptr;
  return &tables.processes[static_cast<ProcessId>(std::ranges::max_element(scopes) - scopes.begin())];
}

void drop_copies(std::vector<Tables>& sources, Quality& quality) {
  using Content = std::tuple<std::optional<int32_t>, std::string, int64_t, int64_t, uint64_t>;
  std::map<Content, std::map<std::string, std::string>> files_by_worker_name;
  std::erase_if(sources, [&](const Tables& source) {
    if (!source.worker) return false;
    const std::string& identity = source.worker->identity;
    const size_t name_at = identity.rfind('\n') + 1;
    const std::string name = identity.substr(name_at);
    auto& files = files_by_worker_name[{source.rank, identity.substr(0, name_at), source.start_ns,
                                        source.end_ns, source.worker->content}];
    // A copy may have been given a name that holds no worker's.
    const auto first = name.empty() || files.contains("") ? files.begin() : files.find(name);
    if (first == files.end()) {
      files.emplace(name, source.worker->file);
      return false;
    }
    quality.note(fmt::format("{}: left out as a copy of {}", source.worker->file, first->second));
    return true;
  });
}

void note_shared_ranks(std::vector<Tables*> ranked, Quality& quality) {
  std::ranges::stable_sort(ranked, {}, [](const Tables* at) { return std::tie(at->rank, at->start_ns); });
  for (size_t at = 1; at < ranked.size(); ++at) {
    const Tables& earlier = *ranked[at - 1];
    const Tables& later = *ranked[at];
    if (earlier.rank == later.rank && earlier.worker->identity != later.worker->identity) {
      quality.note(
          fmt::format("{} and {}: different processes are both rank {}, and were joined; give one "
                      "to see it alone",
                      earlier.worker->file, later.worker->file, *later.rank));
    }
  }
}

// Sorts sources into workers, in the order of each worker's first file.
std::vector<std::vector<Tables*>> group_by_worker(const std::vector<Tables*>& sources) {
  // Windows that follow one another may share a little, as a device finishes after its host.
  const auto overlap = [](const Tables& a, const Tables& b) {
    const int64_t shared_ns = std::min(a.end_ns, b.end_ns) - std::max(a.start_ns, b.start_ns);
    return shared_ns > std::min(a.end_ns - a.start_ns, b.end_ns - b.start_ns) / 2;
  };
  std::vector<std::vector<Tables*>> workers;
  std::map<std::string_view, std::vector<size_t>> by_identity;
  for (Tables* source : sources) {
    std::vector<size_t>& candidates = by_identity[source->worker->identity];
    auto free = std::ranges::find_if(candidates, [&](size_t worker) {
      return std::ranges::none_of(workers[worker], [&](Tables* other) { return overlap(*source, *other); });
    });
    if (free == candidates.end()) {
      free = candidates.insert(free, workers.size());
      workers.emplace_back();
    }
    workers[*free].push_back(source);
  }
  return workers;
}

// So that worker2 comes before worker10.
std::string with_padded_numbers(std::string_view text) {
  std::string padded;
  while (!text.empty()) {
    const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
    if (digits > 0) padded.append(std::max<size_t>(digits, 20) - digits, '0');
    padded += text.substr(0, std::max<size_t>(digits, 1));
    text.remove_prefix(std::max<size_t>(digits, 1));
  }
  return padded;
}

}  // namespace

std::optional<int32_t> rank_in_name(const std::filesystem::path& path) {
  const std::string lower = to_lower(path.filename().string());
  for (size_t at = lower.find("rank"); at != std::string::npos; at = lower.find("rank", at + 1)) {
    const bool starts_word = at == 0 || lower[at - 1] < 'a' || lower[at - 1] > 'z';
    // In "8rank_1" the word counts ranks, and a local rank repeats on each host.
    const std::string_view before = std::string_view(lower).substr(0, at);
    if (!starts_word || (at > 0 && kDigits.find(lower[at - 1]) != std::string::npos) ||
        before.ends_with("local_") || before.ends_with("local-")) {
      continue;
    }
    std::string_view rest = std::string_view(lower).substr(at + 4);
    if (rest.find_first_of("_-=") == 0) rest.remove_prefix(1);
    const std::string_view digits = rest.substr(0, rest.find_first_not_of(kDigits));
    // More digits are a time or a process id.
    if (!digits.empty() && digits.size() <= 5) return parse_integer<int32_t>(digits);
  }
  return std::nullopt;
}

void identify_worker(Tables& tables, const std::filesystem::path& path) {
  const std::string name = path.filename();
  if (!tables.rank) tables.rank = rank_in_name(path);
  if (!tables.rank) tables.rank = rank_in_directories(path);
  const Process* const process = busiest_process(tables);
  tables.worker = {
      .identity = fmt::format("{}\n{}\n{}\n{}", tables.producer, process ? tables.strings[process->host] : "",
                              process ? process->pid : 0, worker_in_name(name, tables.producer)),
      .file = path};
  uint64_t& content = tables.worker->content = tables.quality.events * 31 + tables.tasks.size();
  for (const int64_t end_ns : tables.scopes.end_ns) content = content * 31 + static_cast<uint64_t>(end_ns);
  for (const int64_t end_ns : tables.tasks.end_ns) content = content * 31 + static_cast<uint64_t>(end_ns);
}

void assign_ranks(std::vector<Tables>& sources, Quality& quality) {
  drop_copies(sources, quality);
  std::set<int32_t> taken;
  std::vector<Tables*> ranked, unranked;
  for (Tables& source : sources) {
    if (source.rank || !source.worker) taken.insert(source.rank.value_or(0));
    if (source.worker && source.quality.events > 0) (source.rank ? ranked : unranked).push_back(&source);
  }
  note_shared_ranks(ranked, quality);

  std::ranges::stable_sort(unranked, {}, [](Tables* at) { return with_padded_numbers(at->worker->file); });
  const std::vector<std::vector<Tables*>> workers = group_by_worker(unranked);
  const bool is_alone = taken.empty() && workers.size() == 1;
  int32_t rank = 0;
  for (const std::vector<Tables*>& worker : workers) {
    while (taken.contains(rank)) ++rank;
    for (Tables* source : worker) source->rank = rank;
    if (!is_alone) {
      quality.note(
          fmt::format("{}: it states no rank, and is shown as rank {}", worker[0]->worker->file, rank));
    }
    taken.insert(rank);
  }
  // A file with no events must not add a rank.
  for (Tables& source : sources) {
    if (source.worker && !source.rank && !taken.empty()) source.rank = *taken.begin();
  }
}

}  // namespace opscope
