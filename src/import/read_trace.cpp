#include "import/read_trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <set>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "format/layout.hpp"
#include "import/archive/unpacked.hpp"
#include "import/chrome/producers.hpp"
#include "import/database/database.hpp"
#include "import/hide_secrets.hpp"
#include "import/input_files.hpp"
#include "import/input_ranks.hpp"
#include "import/one_job.hpp"
#include "import/readers.hpp"
#include "model/join.hpp"
#include "model/outline.hpp"

namespace opscope {
namespace {

std::string why_unclaimed(const InputFile& file) {
  if (std::string why = why_nsight_report(file); !why.empty()) return why;
  const std::string_view head = file.head;
  std::string_view why = "it is not a trace in a format that opscope reads; give a profiler's timeline file";
  if (head.empty()) {
    why = "it is empty; check that the profiler finished writing it";
  } else if (file.database) {
    why =
        "it is a database with no timeline of Nsight Systems, rocprofv3 or Ascend; give the directory that "
        "the profiler wrote to";
  } else if (head.starts_with("BZh") ||
             head.starts_with("\xfd"
                              "7zXZ") ||
             head.starts_with("\x1f\x8b")) {
    why = "opscope undoes only one layer of gzip or zstd; decompress it first";
  } else if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    why = "it is UTF-16 text; convert it with `iconv -f UTF-16 -t UTF-8`";
  } else if (head.starts_with("version https://git-lfs")) {
    why = "it is a Git LFS pointer; fetch the trace with `git lfs pull`";
  }
  return fmt::format("{}: {}", file.path.string(), why);
}

std::vector<Tables> read_without_secrets(const ReadJob::Read& read, Progress& progress) {
  std::vector<Tables> sources = read(progress);
  for (Tables& source : sources) hide_secrets(source);
  return sources;
}

// Until a rank is asked for, its file is read once more.
void let_events_go(Tables& source, const ReadJob& job) {
  make_outline(source, [job, events = source.quality.events](Window /*window*/) {
    Progress unseen;
    std::vector<Tables> again = read_without_secrets(job.read, unseen);
    if (again.size() != 1 || again[0].quality.events != events)
      throw Error(job.path.string() + ": it changed while it was being read");
    return std::move(again[0]);
  });
  source.stretches = {{}};
}

// Only outlines can be judged by a sample, and all ranks must be judged alike.
void outline_as_the_others(Tables& source) {
  make_outline(source,
               [whole = std::make_shared<const Tables>(source)](Window /*window*/) { return *whole; });
  source.stretches = {{}};
}

struct Inputs {
  std::vector<ReadJob> jobs;
  std::vector<std::string> problems, notes;
  std::set<std::filesystem::path> exports;  // the files that `opscope export` wrote
  std::vector<InputFile> archives;          // that were passed over
  std::string why_report;                   // where one of Nsight Systems was
  bool has_files = false;
};

SourceFile file_of(const ReadJob& job, const std::set<std::filesystem::path>& exports) {
  using Sort = SourceFile::Sort;
  if (job.read_steps) return {job.path, Sort::recording};
  return {job.path, job.part || exports.contains(job.path) ? Sort::converted : Sort::other_profilers};
}

// Gives what the jobs read, in the jobs' order, and adds a problem for each that failed. Throws
// Error if that is not one job's.
std::vector<Tables> run_jobs(Inputs& inputs, Progress& progress, std::optional<NumberRange> steps,
                             TracePlan& plan) {
  const std::vector<ReadJob>& jobs = inputs.jobs;
  std::vector<size_t> order;
  for (const ReadJob& job : jobs) {
    order.push_back(order.size());
    progress.total_bytes += job.stored_bytes;
  }
  // A large job that started last would run alone at the end.
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return jobs[a].stored_bytes > jobs[b].stored_bytes; });
  std::vector<std::vector<Tables>> results(jobs.size());
  std::vector<std::string> failures(jobs.size());
  std::vector<TracePlan> plans(jobs.size());
  // A few files are held whatever their size, as reading them again would save nothing.
  std::atomic<uint64_t> events = 0;
  const auto is_too_much = [&] { return jobs.size() > 2 && events > 2 * most_whole_events(); };
  const auto may_be_outlined = [&](size_t at) {
    return jobs[at].read && !jobs[at].stays_whole && results[at].size() == 1 && !results[at][0].is_outline();
  };
  parallel_for(jobs.size(), [&](size_t turn) {
    const size_t at = order[turn];
    const ReadJob& job = jobs[at];
    try {
      results[at] = !job.read
                        ? job.read_steps(progress, steps, plans[at])
                        : read_without_secrets(job.skim && is_too_much() ? job.skim : job.read, progress);
    } catch (const Error& error) {
      failures[at] = error.what();
    }
    for (const Tables& source : results[at]) events += source.quality.events;
    if (may_be_outlined(at) && is_too_much()) let_events_go(results[at][0], job);
  });
  parallel_for(is_too_much() ? jobs.size() : 0, [&](size_t at) {
    if (may_be_outlined(at)) outline_as_the_others(results[at][0]);
  });
  std::vector<Tables> sources;
  sources.reserve(jobs.size());
  std::vector<SourceFile> files;
  for (size_t at = 0; at < jobs.size(); ++at) {
    files.insert(files.end(), results[at].size(), file_of(jobs[at], inputs.exports));
    std::move(results[at].begin(), results[at].end(), std::back_inserter(sources));
    plan.of_files.merge(plans[at].of_files);
    plan.roll.merge(plans[at].roll);
    if (!failures[at].empty()) inputs.problems.push_back(std::move(failures[at]));
  }
  keep_one_job(sources, files, plan.of_files);
  return sources;
}

Inputs claim_files(const std::vector<std::filesystem::path>& paths) {
  auto [files, problems] = list_input_files(paths);
  Inputs inputs{.problems = std::move(problems), .has_files = !files.empty()};
  inputs.archives = archives::take_archives(files);
  set_aside_beside_recordings(paths, files);
  database::open_databases(files, inputs.problems);
  for (const InputFile& file : files) {
    if (!file.head.starts_with(format::kFileMagic) && chrome::own_export_timeline(file.head))
      inputs.exports.insert(file.path);
  }
  for (const ClaimFiles claim : kReaders) {
    for (ReadJob& job : claim(files)) inputs.jobs.push_back(std::move(job));
  }
  for (const InputFile& file : files) {
    if (file.named) inputs.problems.push_back(why_unclaimed(file));
    const std::string why_report = why_nsight_report(file);
    if (inputs.why_report.empty()) inputs.why_report = why_report;
    const auto is_its_export = [&](const ReadJob& job) {
      return job.path.filename().string().starts_with(file.path.stem().string() + '.');
    };
    if (!why_report.empty() && !file.named && std::ranges::none_of(inputs.jobs, is_its_export))
      inputs.notes.push_back(why_report);
  }
  return inputs;
}

// An archive is read if it was named, or if nothing beside it is a trace. One inside another is not.
Inputs find_jobs(std::vector<std::filesystem::path> paths, archives::Unpacked& unpacked) {
  if (paths.empty()) throw Error("no trace was given; name a trace file or directory");
  Inputs inputs = claim_files(paths);
  const bool takes_all = inputs.jobs.empty() &&
                         std::ranges::none_of(inputs.archives, [](const InputFile& at) { return at.named; });
  for (const InputFile& file : inputs.archives) {
    if (!file.named && !archives::is_named_as_archive(file)) continue;
    if (!file.named && !takes_all) {
      inputs.notes.push_back(
          file.path.string() +
          ": this archive was not opened, as traces lie beside it; name it to have it read");
      continue;
    }
    std::error_code ignored;
    std::erase_if(paths,
                  [&](const std::filesystem::path& path) { return equivalent(path, file.path, ignored); });
    paths.push_back(unpacked.add(file.path));
  }
  return unpacked.empty() ? std::move(inputs) : claim_files(paths);
}

// Gives use(inputs, unpacked). Its errors name an archive, and not the place where that was unpacked.
template <typename Use>
auto with_inputs(const std::vector<std::filesystem::path>& paths, Use use) {
  archives::Unpacked unpacked;
  try {
    return use(find_jobs(paths, unpacked), unpacked);
  } catch (const Error& error) {
    throw Error(unpacked.shown(error.what()));
  }
}

[[noreturn]] void fail_for_want_of_a_trace(const std::filesystem::path& path, const Inputs& inputs,
                                           const archives::Unpacked& unpacked) {
  if (!unpacked.quality().complete)
    throw Error(unpacked.quality().notes.back() + ", and holds no trace; copy it again");
  if (!inputs.problems.empty()) throw Error(inputs.problems.front());
  if (!inputs.why_report.empty()) throw Error(inputs.why_report);
  throw Error(
      fmt::format("{}: {}; give the directory that the profiler wrote to", path.string(),
                  inputs.has_files ? "no file in it is a trace that opscope reads" : "it holds no files"));
}

Trace join_sources(std::vector<Tables> sources, Inputs inputs, Quality of_files) {
  for (const ReadJob& job : inputs.jobs) of_files.merge(job.of_files);
  assign_ranks(sources, of_files);
  Trace trace = join_ranks(std::move(sources));
  trace.quality.merge(of_files);
  for (std::string& note : inputs.notes) trace.quality.note(std::move(note));
  for (std::string& problem : inputs.problems) trace.quality.mark_incomplete(std::move(problem));
  return trace;
}

}  // namespace

Trace read_trace(const std::vector<std::filesystem::path>& paths, Progress& progress,
                 std::optional<NumberRange> steps) {
  return with_inputs(paths, [&](Inputs inputs, const archives::Unpacked& unpacked) {
    TracePlan plan;
    std::vector<Tables> sources = run_jobs(inputs, progress, steps, plan);
    if (sources.empty()) fail_for_want_of_a_trace(paths.front(), inputs, unpacked);
    Trace trace = join_sources(std::move(sources), std::move(inputs), std::move(plan.of_files));
    plan.roll.note_missing(trace.quality);
    std::vector<int32_t> ranks;
    ranks.reserve(trace.ranks.size());
    for (const Tables& rank : trace.ranks) ranks.push_back(rank.rank.value_or(0));
    join_notes_of_missing_ranks(std::move(ranks), trace.quality);
    unpacked.attach_to(trace);
    return trace;
  });
}

TracePlan plan_portions(const std::vector<std::filesystem::path>& paths) {
  return with_inputs(paths, [&](Inputs inputs, const archives::Unpacked& unpacked) {
    if (inputs.jobs.empty()) fail_for_want_of_a_trace(paths.front(), inputs, unpacked);
    std::ranges::stable_sort(inputs.jobs, {}, [](const ReadJob& job) { return rank_in_name(job.path); });
    TracePlan plan;
    std::set<std::filesystem::path> packed;
    for (const ReadJob& job : inputs.jobs) {
      // Another machine cannot see what was unpacked here, so an archive is one portion.
      if (const auto archive = unpacked.origin_of(job.path)) {
        if (packed.insert(*archive).second) plan.portions.push_back({{*archive}});
        continue;
      }
      if (job.split) plan.of_files.merge(job.of_files);
      for (Portion& portion : job.split ? job.split(plan) : std::vector<Portion>{{{job.path}, job.part}})
        plan.portions.push_back(std::move(portion));
    }
    for (std::string& problem : inputs.problems) plan.of_files.mark_incomplete(std::move(problem));
    unpacked.show(plan.of_files);
    return plan;
  });
}

Trace read_portions(const std::vector<Portion>& portions, Progress& progress,
                    std::optional<NumberRange> steps) {
  std::vector<std::filesystem::path> paths;
  std::set<std::pair<std::filesystem::path, uint64_t>> parts;
  for (const Portion& portion : portions) {
    paths.insert(paths.end(), portion.files.begin(), portion.files.end());
    if (portion.part) parts.emplace(paths.back(), *portion.part);
  }
  return with_inputs(paths, [&](Inputs inputs, const archives::Unpacked& unpacked) {
    std::erase_if(inputs.jobs, [&](const ReadJob& job) {
      return job.part && !unpacked.origin_of(job.path) && !parts.contains({job.path, *job.part});
    });
    TracePlan plan;  // ranks that are absent from a portion are not missing
    std::vector<Tables> sources = run_jobs(inputs, progress, steps, plan);
    Trace trace = join_sources(std::move(sources), std::move(inputs), std::move(plan.of_files));
    unpacked.attach_to(trace);
    return trace;
  });
}

}  // namespace opscope
