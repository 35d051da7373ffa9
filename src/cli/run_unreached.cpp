#include "cli/run_unreached.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/file.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

std::string fact_of(int64_t pid, std::string_view name, size_t limit_bytes) {
  return read_small_file(fmt::format("/proc/{}/{}", pid, name), limit_bytes).value_or("");
}

std::vector<int64_t> family_of(int64_t pid) {
  constexpr size_t kMostMembers = 4096;
  std::vector<int64_t> family{pid};
  for (size_t at = 0; at < family.size() && at < kMostMembers; ++at) {
    std::error_code error;
    for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", family[at]), error), end;
         !error && task != end; task.increment(error)) {
      const std::string children = read_small_file(task->path() / "children", 4096).value_or("");
      for (const std::string_view child : split(children, ' ')) {
        if (const std::optional<int64_t> found = parse_integer(child)) family.push_back(*found);
      }
    }
  }
  return family;
}

bool runs_python(int64_t pid) {
  std::error_code error;
  const std::filesystem::path program =
      std::filesystem::read_symlink(fmt::format("/proc/{}/exe", pid), error);
  return program.filename().native().starts_with("python");
}

// As adapters/reach/python.c judges it.
bool shuts_hooks_out(int64_t pid, const std::vector<std::string_view>& words, bool is_preloaded) {
  bool ignores_variables = false;
  bool has_no_site = false;
  bool changes_allocator = false;
  for (size_t at = 1; at < words.size() && words[at].starts_with('-'); ++at) {
    const std::string_view word = words[at];
    const size_t end = std::min(word.find_first_of("cmWX"), word.size());
    ignores_variables = ignores_variables || word.find_first_of("IE") < end;
    has_no_site = has_no_site || word.find('S') < end;
    if (end == word.size()) continue;
    if (word[end] == 'c' || word[end] == 'm') break;
    const bool is_apart = end + 1 == word.size() && at + 1 < words.size();
    const std::string_view value = is_apart ? words[++at] : word.substr(end + 1);
    changes_allocator = changes_allocator || (word[end] == 'X' && value.starts_with("dev"));
  }
  if (has_no_site && !ignores_variables) {
    const std::string variables = fact_of(pid, "environ", 1 << 18);
    changes_allocator = changes_allocator || variables.find("PYTHONMALLOC=") != std::string::npos ||
                        variables.find("PYTHONDEVMODE=") != std::string::npos;
  }
  return (ignores_variables || has_no_site) && (changes_allocator || !is_preloaded);
}

// Nothing if the hooks are in it, or will be once PyTorch has loaded.
std::string_view cure_for_process(int64_t pid, const std::vector<std::string_view>& words,
                                  std::string_view maps) {
  const auto has = [](std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
  };
  // A back end brings the recorder with it, and no hooks.
  const bool has_backend = std::ranges::any_of(
      std::array{"itt", "nvtx", "cuda", "opencl"},
      [&](const char* name) { return has(maps, fmt::format("/libopscope_{}.so", name)); });
  if (has(maps, "/opscope/_recorder.") || (has(maps, "/libopscope.so") && !has_backend)) return {};
  const bool is_preloaded = has(maps, "/libopscope_reach.so");
  if (shuts_hooks_out(pid, words, is_preloaded)) return "start it without -I, -E and -S";
  if (is_preloaded) return {};
  const std::string variables = fact_of(pid, "environ", 1 << 18);
  if (has(variables, "OPSCOPE_OUTPUT=") && has(variables, "/opscope/python")) return {};
  return "its launcher replaced the environment; have that pass on PYTHONPATH and the OPSCOPE_ variables, or "
         "put `opscope run` inside it";
}

}  // namespace

std::vector<std::string> UnreachedPythons::look(int64_t child_pid) {
  std::vector<std::string> messages;
  std::map<int64_t, std::string> settled;
  for (const int64_t pid : family_of(child_pid)) {
    if (!runs_python(pid)) continue;
    std::string command = fact_of(pid, "cmdline", 4096);
    command.erase(command.find_last_not_of('\0') + 1);
    if (const auto known = settled_.find(pid); known == settled_.end() || known->second != command) {
      const std::string maps = fact_of(pid, "maps", 1 << 20);
      const std::vector<std::string_view> words = split(command, '\0');
      const std::string_view cure = cure_for_process(pid, words, maps);
      // It may yet import PyTorch.
      if (!cure.empty() && maps.find("/libtorch") == std::string::npos) continue;
      if (!cure.empty())
        messages.push_back(
            fmt::format("process {} ({}) is not being recorded: {}", pid, shown_command(words), cure));
    }
    settled.emplace(pid, std::move(command));
  }
  settled_ = std::move(settled);
  return messages;
}

}  // namespace opscope
