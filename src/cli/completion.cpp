#include "cli/completion.hpp"

#include <fmt/format.h>

namespace opscope {
namespace {

// Where nothing is offered, bash falls back on file names. It makes a word of each = and :, and the word
// after one goes on with the word before; zsh leaves them in their words. `flag` is the one whose value is
// being typed, and `place` counts the words that are no flag.
constexpr std::string_view kBash = R"bash(_opscope() {{
  local verb=${{COMP_WORDS[1]}} word=${{COMP_WORDS[COMP_CWORD]}} words= flag= before= place=0 at
  COMPREPLY=()
  for ((at = 2; at < COMP_CWORD; at++)); do
    case "$verb ${{COMP_WORDS[at]}}" in
      'run --')
        ((at + 1 < COMP_CWORD)) || [[ $word = */* ]] || COMPREPLY=($(compgen -c -- "$word"))
        return 0 ;;
      *' =' | *' :') flag=${{flag:-.}} ;;
{valued}      *) if [ -n "$flag" ]; then flag=; elif [[ ${{COMP_WORDS[at]}} != -* ]]; then place=$((place + 1)); fi ;;
    esac
  done
  [ "$word" != = ] || word=
  [[ $word != --*=* ]] || {{ flag=${{word%%=*}} before=${{word%%=*}}=; word=${{word#*=}}; }}
  if [ "$COMP_CWORD" -eq 1 ]; then
    words='{verbs} --help --version'
  else
    [[ -n $flag || $word != -* ]] || flag=-
    case "$verb ${{flag:-$place}}" in
{cases}    esac
  fi
  COMPREPLY=($(compgen -P "$before" -W "$words" -- "$word"))
}}
complete -o default -F _opscope opscope
)bash";

std::string bash_script(const std::vector<VerbWords>& verbs) {
  std::vector<std::string> names;
  std::string valued, cases;
  for (const VerbWords& verb : verbs) {
    names.push_back(verb.name);
    const auto offer = [&](const auto& where, const std::vector<std::string>& words) {
      if (!words.empty())
        cases += fmt::format("      '{} {}') words='{}' ;;\n", verb.name, where, fmt::join(words, " "));
    };
    std::vector<std::string> flags, with_values;
    for (const VerbWords::Flag& flag : verb.flags) {
      for (const std::string& name : flag.names) {
        flags.push_back(name);
        if (flag.takes_value) with_values.push_back(fmt::format("'{} {}'", verb.name, name));
        offer(name, flag.choices);
      }
    }
    offer("-", flags);
    for (size_t place = 0; place < verb.places.size(); ++place) offer(place, verb.places[place]);
    if (!with_values.empty())
      valued += fmt::format("      {}) flag=${{COMP_WORDS[at]}} ;;\n", fmt::join(with_values, " | "));
  }
  return fmt::format(kBash, fmt::arg("verbs", fmt::format("{}", fmt::join(names, " "))),
                     fmt::arg("valued", valued), fmt::arg("cases", cases));
}

// Its arguments are a verb, a place among the words that are no flag, and the verb's flags that take a value.
constexpr std::string_view kFishPlace = R"fish(function __opscope_is_at
  set -l words (commandline -opc)
  test "$words[2]" = $argv[1]; or return
  set -l place 0
  for at in (seq 3 (count $words))
    string match -q -- '-*' $words[$at]; or contains -- $words[(math $at - 1)] $argv[3..]
    or set place (math $place + 1)
  end
  test $place = $argv[2]
end
complete -c opscope -n 'test (commandline -opc)[-1] = --' -a '(__fish_complete_command)'
)fish";

std::string fish_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

std::string fish_script(const std::vector<VerbWords>& verbs) {
  std::string script(kFishPlace);
  for (const VerbWords& verb : verbs) {
    script += fmt::format("complete -c opscope -n __fish_use_subcommand -f -a {} -d {}\n", verb.name,
                          fish_quoted(verb.purpose));
    std::vector<std::string> with_values;
    for (const VerbWords::Flag& flag : verb.flags) {
      script +=
          fmt::format("complete -c opscope -n 'test (commandline -opc)[2] = {} 2>/dev/null'", verb.name);
      for (const std::string& name : flag.names)
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      if (flag.takes_value) {
        with_values.insert(with_values.end(), flag.names.begin(), flag.names.end());
        script += flag.choices.empty() ? " -r" : fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "));
      }
      script += " -d " + fish_quoted(flag.help) + "\n";
    }
    for (size_t place = 0; place < verb.places.size(); ++place) {
      if (verb.places[place].empty()) continue;
      script += fmt::format("complete -c opscope -n '__opscope_is_at {} {} {}' -f -a '{}'\n", verb.name,
                            place, fmt::join(with_values, " "), fmt::join(verb.places[place], " "));
    }
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell, const std::vector<VerbWords>& verbs) {
  if (shell == "fish") return fish_script(verbs);
  return (shell == "zsh" ? "autoload -U +X bashcompinit && bashcompinit\n" : "") + bash_script(verbs);
}

}  // namespace opscope
