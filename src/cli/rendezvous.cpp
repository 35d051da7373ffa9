#include "cli/rendezvous.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/process.hpp"
#include "base/secrets.hpp"
#include "base/text.hpp"

namespace opscope {
namespace {

using LauncherFlags = std::map<std::string, std::string_view, std::less<>>;

// The launcher may be inside the text of `sh -c`.
std::vector<std::string_view> words_within(const std::vector<std::string>& command) {
  std::vector<std::string_view> words;
  for (std::string_view rest : command) {
    while (!rest.empty()) {
      const size_t end = std::min(rest.find_first_of(" \t\n\\;"), rest.size());
      if (end > 0) words.push_back(rest.substr(0, end));
      rest.remove_prefix(std::min(end + 1, rest.size()));
    }
  }
  return words;
}

bool is_node_launcher(std::string_view word) {
  word.remove_prefix(word.rfind('/') + 1);
  return word == "torchrun" || word == "torch.distributed.run" || word == "torch.distributed.launch" ||
         word == "accelerate" || word == "deepspeed";
}

// Those before the script, by their names with underscores.
LauncherFlags launcher_flags(std::span<const std::string_view> words) {
  LauncherFlags flags;
  for (size_t at = 0; at < words.size() && !is_script_path(words[at]); ++at) {
    if (!words[at].starts_with("--")) continue;
    const size_t equals = words[at].find('=');
    std::string name(words[at].substr(0, equals).substr(2));
    std::ranges::replace(name, '-', '_');
    flags.try_emplace(std::move(name), equals != std::string_view::npos ? words[at].substr(equals + 1)
                                       : at + 1 < words.size()          ? words[at + 1]
                                                                        : "");
  }
  return flags;
}

// Without its quotes. $NAME and ${NAME} are taken from the environment, and stay where that lacks them.
std::string as_the_shell_gives(std::string_view word) {
  std::string value;
  for (size_t at = 0; at < word.size(); ++at) {
    if (word[at] == '$') {
      const size_t begin = at + (word.substr(at).starts_with("${") ? 2 : 1);
      const size_t end = std::min(word.find_first_of("}:\"'", begin), word.size());
      const std::string_view known = environment(std::string(word.substr(begin, end - begin)).c_str());
      value += known.empty() ? "$" : known;
      at = word.substr(end).starts_with('}') ? end : std::max(end - 1, at);
    } else if (word[at] != '"' && word[at] != '\'') {
      value += word[at];
    }
  }
  return value;
}

// torchrun also takes each of its flags from a variable.
std::string launcher_value(const LauncherFlags& flags, std::initializer_list<std::string_view> names,
                           const char* variable) {
  for (const std::string_view name : names) {
    if (const auto given = flags.find(name); given != flags.end()) return as_the_shell_gives(given->second);
  }
  return std::string(environment(variable));
}

}  // namespace

std::optional<Rendezvous> rendezvous_of(const std::vector<std::string>& command) {
  const std::vector<std::string_view> words = words_within(command);
  const auto launcher = std::ranges::find_if(words, is_node_launcher);
  if (launcher == words.end()) return std::nullopt;
  const LauncherFlags flags = launcher_flags({launcher, words.end()});
  const std::string nodes = launcher_value(flags, {"nnodes", "num_machines", "num_nodes"}, "PET_NNODES");
  if (flags.contains("standalone") || parse_integer(split(nodes, ':').back()).value_or(1) < 2)
    return std::nullopt;

  std::string place = launcher_value(flags, {"rdzv_endpoint"}, "PET_RDZV_ENDPOINT");
  if (place.empty()) {
    place = concat(launcher_value(flags, {"master_addr", "main_process_ip"}, "PET_MASTER_ADDR"), ":",
                   launcher_value(flags, {"master_port", "main_process_port"}, "PET_MASTER_PORT"));
  }
  if (place.starts_with("localhost")) place.replace(0, std::string_view("localhost").size(), "127.0.0.1");
  place += "\n" + launcher_value(flags, {"rdzv_id"}, "PET_RDZV_ID");
  // What a shell has yet to work out may differ between jobs.
  if (place.find_first_of("$`") != std::string::npos) return std::nullopt;
  // A hash, as the id is stored and the flags' values may not be.
  return Rendezvous{
      fmt::format("nodes-{:016x}", std::hash<std::string>()(place)),
      parse_integer<int32_t>(launcher_value(flags, {"node_rank", "machine_rank"}, "PET_NODE_RANK")), nodes};
}

}  // namespace opscope
