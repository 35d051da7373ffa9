#include "cli/run_claim.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <filesystem>

#include "base/error.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "format/directory.hpp"

namespace opscope {
namespace {

// The members that a job has had in its directory, a line each below a heading that names the job. Runs take
// turns by its lock, so that of the ranks that each replace a trace, none removes what another has begun.
class MemberList {
 public:
  explicit MemberList(const std::string& directory) : path_(concat(directory, "/", format::kMembersFile)) {
    for (int round = 0; round < 6000; ++round, usleep(10'000)) {
      file_ = File::try_open(path_, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK);
      // Without the file or without locks, there are no turns to take.
      if (!file_) return;
      if (!try_lock_file(file_)) {
        if (errno != EAGAIN && errno != EACCES) return;
      } else if (struct stat status{}; fstat(file_.fd(), &status) == 0 && status.st_nlink > 0) {
        return;
      }
    }
    throw Error(directory +
                ": another `opscope run` is stuck while claiming it; stop that, or give another directory");
  }
  MemberList(const MemberList&) = delete;
  MemberList& operator=(const MemberList&) = delete;
  ~MemberList() {
    if (file_ && file_.size() == 0) unlink(path_.c_str());
  }

  // False also where the list is another job's.
  bool lacks(const std::string& heading, const std::string& member) const {
    const std::string lines = read_small_file(path_, file_.size()).value_or("");
    return lines.starts_with(heading + '\n') && lines.find(concat("\n", member, "\n")) == std::string::npos;
  }

  void add(const std::string& heading, const std::string& member) const {
    if (read_small_file(path_, heading.size() + 1) != heading + '\n') {
      clear();
      file_.write_at(0, heading + '\n');
    }
    if (lacks(heading, member)) file_.write_at(file_.size(), member + '\n');
  }

  void clear() const {
    if (file_ && ftruncate(file_.fd(), 0) != 0) errno = 0;
  }

 private:
  std::string path_;
  File file_;
};

// A rank of a short job may end before another begins, but not long before.
bool was_written_lately(const std::string& directory) {
  const auto since = std::filesystem::file_time_type::clock::now() - std::chrono::minutes(10);
  return std::ranges::any_of(format::list_trace_files(directory), [&](const std::string& path) {
    std::error_code gone;
    return std::filesystem::last_write_time(path, gone) > since;
  });
}

// The attempt that failed is what one wants to see.
bool is_launchers_restart() {
  return parse_integer(environment("TORCHELASTIC_RESTART_COUNT")).value_or(0) > 0 ||
         parse_integer(environment("SLURM_RESTART_COUNT")).value_or(0) > 0;
}

}  // namespace

format::RunMarker claim_for_run(const RunPlan& plan, bool overwrite) {
  const std::string directory = plan.settings.output();
  const std::string job_id = plan.settings.job_id();
  format::make_job_directory(directory);
  const MemberList members(directory);
  const std::string heading = concat(job_id, " of ", plan.job_size);
  const bool follows_a_job = plan.id_source == JobIdSource::launcher && holds_job_before_torchrun(directory);
  const bool may_be_new = overwrite || follows_a_job || plan.id_source == JobIdSource::rendezvous;
  if (may_be_new && !is_launchers_restart() && format::belongs_to_job(directory, job_id)) {
    const std::vector<std::string> running = format::running_members(directory);
    if (plan.id_source != JobIdSource::given && !plan.member.empty() &&
        std::ranges::count(running, plan.member) > 0) {
      throw Error(concat(directory, ": a running job with the same id has its ", plan.member,
                         " there; stop it, or give another directory"));
    }
    // Nodes meet before they begin, so none comes after the others have ended.
    const bool is_late_member = !plan.is_node && !follows_a_job && !plan.member.empty() &&
                                members.lacks(heading, plan.member) && was_written_lately(directory);
    if (running.empty() && !is_late_member && !format::is_job_running(directory)) {
      if (overwrite) {
        format::remove_trace(directory);
      } else if (!format::list_trace_files(directory).empty()) {
        throw Error(directory +
                    ": it holds the trace of an ended job with the same rendezvous; give "
                    "another directory, replace the trace with --overwrite, or add to it with --job-id " +
                    job_id);
      }
      members.clear();
    }
  }
  const bool is_ours = format::belongs_to_job(directory, job_id);
  format::claim_directory(directory, job_id, overwrite);
  if (!is_ours) members.clear();
  if (plan.is_shared() && !plan.member.empty()) members.add(heading, plan.member);
  return {directory, plan.member};
}

}  // namespace opscope
