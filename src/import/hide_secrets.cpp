#include "import/hide_secrets.hpp"

#include <algorithm>
#include <set>
#include <type_traits>

#include "base/secrets.hpp"
#include "base/text.hpp"
#include "import/text_match.hpp"
#include "model/row_fields.hpp"

namespace opscope {
namespace {

// Other profilers name a process by its command, or by a title such as "/device:GPU:0 Compute".
bool reads_like_a_command(std::string_view name) {
  const std::vector<std::string_view> words = split(name, ' ');
  if (name.find_first_of("=@") != std::string_view::npos || contains(name, "://")) return true;
  if (words.size() < 2) return false;
  const bool begins_with_path = (name.starts_with('/') || name.starts_with('.')) && !contains(words[0], ":");
  return begins_with_path || std::ranges::any_of(words, [](std::string_view word) {
           return is_script_path(word) || (word.size() > 1 && word[0] == '-' && !parse_integer(word));
         });
}

enum class Holds : uint8_t { unknown, data, command, secret };

// Narrower than names_a_secret, as a model's own words are keys and tokens too.
Holds what_key_holds(std::string_view key) {
  static constexpr std::string_view kCommands[] = {"cmd",         "cmdline", "command",     "command_line",
                                                   "commandline", "argv",    "command line"};
  static constexpr std::string_view kSecrets[] = {"password",   "passwd",  "secret",        "api_key",
                                                  "access_key", "apikey",  "authorization", "credentials",
                                                  "hf_token",   "environ", "access_token",  "auth_token"};
  const std::string lower = to_lower(key);
  if (std::ranges::find(kCommands, lower) != std::end(kCommands)) return Holds::command;
  const bool is_secret =
      lower == "env" || lower == "environment" || key.ends_with("TOKEN") ||
      std::ranges::any_of(kSecrets, [&](std::string_view end) { return lower.ends_with(end); });
  return is_secret ? Holds::secret : Holds::data;
}

// A URL carries secrets before its host, and in its query.
bool has_url_with_secrets(std::string_view text) {
  const size_t scheme = text.find("://");
  return scheme != std::string_view::npos && text.find_first_of("@?", scheme) != std::string_view::npos;
}

// Every other text keeps its id.
void forget_unused(Tables& tables, std::set<StringId> texts) {
  Column<StringId, uint8_t> is_used(tables.strings.size());
  const auto spare = [&]<typename... Fields>(const Fields&... fields) {
    const auto one = [&]<typename Field>(const Field& field) {
      if constexpr (std::is_same_v<Field, StringId>) is_used[field] = 1;
    };
    (one(fields), ...);
  };
  for (const ScopeId id : tables.scopes.ids()) spare(tables.scopes.name[id], tables.scopes.shape[id]);
  for (const TaskId id : tables.tasks.ids()) spare(tables.tasks.name[id], tables.tasks.shape[id]);
  for_each_small_table(
      [&](std::string_view /*name*/, auto& rows) {
        for (auto& row : rows) for_each_field(row, spare);
      },
      tables);
  std::erase_if(texts, [&](StringId text) { return is_used[text] != 0; });
  StringPool kept;
  const size_t count = tables.strings.size();
  size_t fillers = 0;
  for (size_t at = 1; at < count; ++at) {
    auto id = static_cast<StringId>(at);
    // Its place goes to a text that the pool does not have.
    while (texts.contains(id) || (index_of(id) != at && index_of(id) < count))
      id = tables.strings.intern(concat(kHidden, std::to_string(++fillers)));
    kept.intern(tables.strings[id]);
  }
  tables.strings = std::move(kept);
}

}  // namespace

void hide_secrets(Tables& tables) {
  const bool is_ours = tables.producer == "opscope";
  std::set<StringId> replaced;
  const auto replace = [&](StringId& text, std::string_view shown) {
    if (shown == tables.strings[text]) return;
    replaced.insert(text);
    text = tables.strings.intern(shown);
  };
  for (Process& process : tables.processes) {
    const std::string_view name = tables.strings[process.name];
    if (is_ours || reads_like_a_command(name)) replace(process.name, shown_command(name));
  }
  std::vector<Holds> by_key(is_ours ? 0 : tables.strings.size());
  for (Argument& argument : tables.arguments) {
    if (is_ours) break;
    if (argument.type != Argument::Type::text || argument.text == StringId::empty) continue;
    Holds& holds = by_key[index_of(argument.key)];
    if (holds == Holds::unknown) holds = what_key_holds(tables.strings[argument.key]);
    const std::string_view text = tables.strings[argument.text];
    if (holds == Holds::command) {
      replace(argument.text, shown_command(text));
    } else if (holds == Holds::secret || has_url_with_secrets(text)) {
      replace(argument.text, kHidden);
    }
  }
  if (!replaced.empty()) forget_unused(tables, std::move(replaced));
}

}  // namespace opscope
