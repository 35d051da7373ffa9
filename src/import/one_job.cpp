#include "import/one_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/error.hpp"

namespace opscope {
namespace {

using FileSort = SourceFile::Sort;

bool share_a_process(const Tables& a, const Tables& b) {
  if (a.processes.empty() || b.processes.empty()) return a.start_ns == b.start_ns && a.end_ns == b.end_ns;
  return std::ranges::any_of(a.processes, [&](const Process& one) {
    return std::ranges::any_of(b.processes, [&](const Process& other) {
      return one.pid == other.pid && (one.host == StringId::empty || other.host == StringId::empty ||
                                      a.strings[one.host] == b.strings[other.host]);
    });
  });
}

// Windows that follow one another may share a little, as a device finishes after its host.
bool share_most_time(const Tables& a, const Tables& b) {
  const int64_t shared_ns = std::min(a.end_ns, b.end_ns) - std::max(a.start_ns, b.start_ns);
  return shared_ns >= std::min(a.end_ns - a.start_ns, b.end_ns - b.start_ns) / 2;
}

// For each source, the one that has its events too and is read in its place; else its own index.
std::vector<size_t> find_repeats(const std::vector<Tables>& sources, const std::vector<SourceFile>& files) {
  std::vector<size_t> read_instead(sources.size());
  for (size_t at = 0; at < sources.size(); ++at) read_instead[at] = at;
  for (size_t copy = 0; copy < sources.size(); ++copy) {
    if (files[copy].sort != FileSort::converted || read_instead[copy] != copy) continue;
    std::vector<size_t> originals;
    uint64_t events = 0;
    for (size_t at = 0; at < sources.size(); ++at) {
      const Tables& source = sources[at];
      if ((source.rank && source.rank != sources[copy].rank) || files[at].path == files[copy].path ||
          read_instead[at] != at || source.producer != sources[copy].producer ||
          !share_most_time(source, sources[copy]) || !share_a_process(source, sources[copy]))
        continue;
      originals.push_back(at);
      events += source.quality.events;
    }
    if (originals.empty()) continue;
    if (events >= sources[copy].quality.events) {
      read_instead[copy] = originals.front();
    } else {
      for (const size_t original : originals) read_instead[original] = copy;
    }
  }
  return read_instead;
}

bool are_two_jobs(const Tables& a, const SourceFile& a_file, const Tables& b, const SourceFile& b_file) {
  if (a_file.sort == FileSort::recording && b_file.sort == FileSort::recording)
    return false;  // their ids have told
  const bool names_no_process = !a.call_groups.empty() || !a.allocator_states.empty();
  if (a_file.path == b_file.path || (share_a_process(a, b) && !names_no_process)) return false;
  // A job's dumps of memory may lie apart from those of its collectives, or from its profile.
  if (names_no_process && a.producer != b.producer) return false;
  if (a_file.sort != FileSort::other_profilers || b_file.sort != FileSort::other_profilers) return true;
  // The attempts of one rank lie side by side.
  if (a_file.path.parent_path() == b_file.path.parent_path()) return false;
  if (a.rank && b.rank) return true;
  // Workers that state no rank are of one job if they ran together, or if their clocks may differ.
  const auto host_of = [](const Tables& tables) {
    return tables.processes.empty() ? "" : tables.strings[tables.processes.front().host];
  };
  return a.producer == b.producer && host_of(a) == host_of(b) &&
         (a.end_ns < b.start_ns || b.end_ns < a.start_ns);
}

}  // namespace

void keep_one_job(std::vector<Tables>& sources, const std::vector<SourceFile>& files, Quality& quality) {
  const std::vector<size_t> read_instead = find_repeats(sources, files);
  std::map<int32_t, size_t> first_of_rank;
  for (size_t at = 0; at < sources.size(); ++at) {
    if (read_instead[at] != at || sources[at].quality.events == 0) continue;
    const auto [rank, first] = *first_of_rank.try_emplace(sources[at].rank.value_or(0), at).first;
    if (!are_two_jobs(sources[first], files[first], sources[at], files[at])) continue;
    const auto name = [&](size_t source) {
      const SourceFile& file = files[source];
      return file.sort == FileSort::recording && file.path.has_parent_path()
                 ? file.path.parent_path().string()
                 : file.path.string();
    };
    throw Error(fmt::format(
        "{} and {}: they are of two jobs, each with a rank {}; give one job's directory or files, or compare "
        "the two with `opscope diff`",
        name(first), name(at), rank));
  }
  size_t kept = 0;
  std::string last_note;
  for (size_t at = 0; at < sources.size(); ++at) {
    if (read_instead[at] == at) {
      if (kept != at) sources[kept] = std::move(sources[at]);
      ++kept;
      continue;
    }
    const std::string note = fmt::format("{}: left out, as {} has the same events", files[at].path.string(),
                                         files[read_instead[at]].path.string());
    if (std::exchange(last_note, note) != note) quality.note(note);
  }
  sources.resize(kept);
}

}  // namespace opscope
