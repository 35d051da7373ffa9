#include "base/secrets.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.hpp"

namespace opscope {
namespace {

constexpr std::string_view kDecimalDigits = "0123456789";
constexpr std::string_view kSmallLetters = "abcdefghijklmnopqrstuvwxyz";
constexpr std::string_view kCapitalLetters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

size_t count_among(std::string_view word, std::string_view bytes) {
  return static_cast<size_t>(
      std::ranges::count_if(word, [&](char byte) { return bytes.find(byte) != std::string_view::npos; }));
}

// Tokens are long, or mix cases, or are full of digits.
bool is_plain_name(std::string_view word) {
  const size_t letters = std::max(count_among(word, kSmallLetters), count_among(word, kCapitalLetters));
  const size_t digits = count_among(word, kDecimalDigits);
  return letters > 0 && digits <= 3 && word.size() <= 48 &&
         letters + digits + count_among(word, "_-.") == word.size();
}

// Programs that retitle themselves use "::", as in ray::Worker.
bool is_plain_path(std::string_view word) {
  if (const size_t at = word.find("::"); at != std::string_view::npos)
    return is_plain_path(word.substr(0, at)) && count_among(word, ":") == 2 &&
           is_plain_path(word.substr(at + 2));
  const auto beyond_ascii = std::ranges::count_if(word, [](char byte) { return (byte & 0x80) != 0; });
  return !word.empty() && !word.starts_with('-') &&
         count_among(word, kSmallLetters) + count_among(word, kCapitalLetters) +
                 count_among(word, kDecimalDigits) + count_among(word, "_-./+~") +
                 static_cast<size_t>(beyond_ascii) ==
             word.size();
}

// Such as 4096, 0.001 or 3e-4.
bool is_short_number(std::string_view word) {
  const size_t digits = count_among(word, kDecimalDigits);
  return digits > 0 && digits <= 4 && word.size() <= 7 && digits + count_among(word, ".e-") == word.size();
}

bool is_flag_name(std::string_view word) {
  if (word.starts_with("--")) return count_among(word, kCapitalLetters) == 0 && is_plain_name(word);
  // More letters may be a value, as in -pPASSWORD.
  return word.size() == 2 && word[0] == '-' && is_plain_name(word);
}

// Those that interpreters and launchers are often given just before the script. After another flag, a word
// that looks like a script may be its value.
bool takes_no_value(std::string_view flag) {
  static constexpr std::string_view kFlags[] = {"-u",           "-B",        "-E",        "-I",
                                                "-O",           "-S",        "-e",        "-x",
                                                "--standalone", "--use-env", "--use_env", "--multi_gpu"};
  return std::ranges::find(kFlags, flag) != std::end(kFlags);
}

// Takes a command's words in order, as what may be kept of one depends on those before it.
class ShownCommand {
 public:
  void add(std::string_view word) {
    const Next place = std::exchange(next_, Next::anything);
    if (place == Next::secret) return show(kHidden);
    if (place == Next::program && is_plain_path(word)) return add_program(word);
    if (place == Next::module && is_plain_path(word)) return add_script(word);
    if (place == Next::value && is_short_number(word)) return show(word);
    if (is_flag_name(word)) return add_flag(word);
    if (!has_script_ && (place != Next::value || takes_no_value(flag_)) && is_script_path(word))
      return add_script(word);
    if (word == "--") return show(word);
    const bool may_have_key = place != Next::value || word.starts_with("--");
    if (may_have_key && add_assignment(word)) {
      if (place == Next::program && is_shell_) next_ = Next::program;
      return;
    }
    if (word.starts_with('-') && names_a_secret(word)) next_ = Next::secret;
    show(kHidden);
  }

  void add_operator(std::string_view word) {
    show(word);
    next_ = Next::program;
    has_script_ = runs_python_ = false;
  }

  explicit ShownCommand(bool is_shell) : is_shell_(is_shell) {}
  std::string take() && { return std::move(shown_); }

 private:
  enum class Next : uint8_t { program, module, value, secret, anything };

  void show(std::string_view word) {
    if (std::exchange(has_just_hidden_, word == kHidden) && word == kHidden) return;
    shown_.append(shown_.empty() ? "" : " ").append(word);
  }

  void add_program(std::string_view word) {
    runs_python_ = word.substr(word.rfind('/') + 1).starts_with("python");
    if (is_shell_ && (word == "env" || word == "exec")) next_ = Next::program;
    show(word);
  }

  void add_script(std::string_view word) {
    // A module may be a launcher, with the script still to come.
    has_script_ = is_script_path(word);
    runs_python_ = false;
    show(word);
  }

  void add_flag(std::string_view word) {
    next_ = names_a_secret(word) ? Next::secret : runs_python_ && word == "-m" ? Next::module : Next::value;
    flag_ = word;
    // What follows is a program's text, and then that program's arguments.
    if (word == "-c") runs_python_ = false;
    show(word);
  }

  bool add_assignment(std::string_view word) {
    const size_t equals = word.find('=');
    if (equals == std::string_view::npos) return false;
    const std::string_view key = word.substr(0, equals);
    const std::string_view value = word.substr(equals + 1);
    // Base64 ends in such signs.
    if (value.empty() || value.starts_with('=')) return false;
    if (!(key.starts_with('-') ? is_flag_name(key) : is_plain_name(key))) return false;
    show(concat(key, "=", is_short_number(value) && !names_a_secret(key) ? value : kHidden));
    return true;
  }

  bool is_shell_;
  std::string shown_;
  std::string_view flag_;  // the last one
  Next next_ = Next::program;
  bool has_script_ = false;
  bool runs_python_ = false;
  bool has_just_hidden_ = false;
};

// Quotes stay on their words, which are therefore never plain. From a substitution, a here-document or a
// comment on, the rest is one word.
std::vector<std::string_view> quoted_words(std::string_view line) {
  std::vector<std::string_view> words;
  size_t start = 0;
  char quote = 0;
  const auto end_word = [&](size_t end) {
    if (end > start) words.push_back(line.substr(start, end - start));
    start = end + 1;
  };
  for (size_t at = 0; at < line.size(); ++at) {
    const std::string_view rest = line.substr(at);
    const char byte = rest.front();
    if (quote != '\'' && (rest.starts_with("$(") || rest.starts_with("${") || rest.starts_with("$'") ||
                          rest.starts_with("<<") || byte == '`' || (byte == '#' && at == start)))
      break;
    if (byte == '\\' && quote != '\'') {
      ++at;
    } else if (quote != 0) {
      if (byte == quote) quote = 0;
    } else if (byte == '\'' || byte == '"') {
      quote = byte;
    } else if (byte == ' ' || byte == '\t' || byte == '\n') {
      end_word(at);
    }
  }
  end_word(line.size());
  return words;
}

}  // namespace

bool names_a_secret(std::string_view name) {
  static constexpr std::string_view kSigns[] = {"pass", "pw",   "pin",  "key", "token",  "secret", "auth",
                                                "cred", "code", "sign", "otp", "cookie", "salt",   "priv"};
  const std::string lower = to_lower(name);
  return lower == "-p" ||
         std::ranges::any_of(kSigns, [&](std::string_view sign) { return lower.find(sign) != lower.npos; });
}

bool is_script_path(std::string_view word) {
  return (word.ends_with(".py") || word.ends_with(".sh")) && is_plain_path(word);
}

std::string shown_command(std::span<const std::string_view> words) {
  ShownCommand shown(false);
  if (words.empty()) return {};
  // A program that retitles itself puts all of its title into the first word.
  for (const std::string_view word : quoted_words(words.front())) shown.add(word);
  for (const std::string_view word : words.subspan(1)) shown.add(word);
  return std::move(shown).take();
}

std::string shown_command(std::string_view joined) { return shown_command(std::span(&joined, 1)); }

std::string shown_shell_command(std::string_view line) {
  ShownCommand shown(true);
  for (const std::string_view word : quoted_words(line)) {
    if (word == "&&" || word == "||" || word == "|" || word == ";") {
      shown.add_operator(word);
    } else if (word.ends_with(';') && !word.ends_with("\\;")) {
      shown.add(word.substr(0, word.size() - 1));
      shown.add_operator(";");
    } else {
      shown.add(word);
    }
  }
  return std::move(shown).take();
}

}  // namespace opscope
