#include "cli/completion.hpp"

#include <fmt/format.h>

namespace opscope {
namespace {

// Where nothing is offered, bash falls back on file names.
constexpr std::string_view kBash = R"bash(_opscope() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if [ "$COMP_CWORD" -eq 1 ]; then
    words='{verbs} --help --version'
  elif [[ " ${{COMP_WORDS[*]:0:COMP_CWORD}} " != *" -- "* ]]; then
    case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} $word" in
{cases}    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _opscope opscope
)bash";

std::string bash_script(const std::vector<VerbWords>& verbs) {
  std::vector<std::string> names;
  std::string cases;
  for (const VerbWords& verb : verbs) {
    names.push_back(verb.name);
    std::vector<std::string> flags;
    for (const VerbWords::Flag& flag : verb.flags) {
      flags.insert(flags.end(), flag.names.begin(), flag.names.end());
      if (!flag.choices.empty())
        cases += fmt::format("      '{} {} '*) words='{}' ;;\n", verb.name, flag.names.back(),
                             fmt::join(flag.choices, " "));
    }
    cases += fmt::format("      '{} '*' -'*) words='{}' ;;\n", verb.name, fmt::join(flags, " "));
  }
  return fmt::format(kBash, fmt::arg("verbs", fmt::format("{}", fmt::join(names, " "))),
                     fmt::arg("cases", cases));
}

std::string fish_quoted(std::string_view text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

std::string fish_script(const std::vector<VerbWords>& verbs) {
  std::string script;
  for (const VerbWords& verb : verbs) {
    script += fmt::format("complete -c opscope -n __fish_use_subcommand -f -a {} -d {}\n", verb.name,
                          fish_quoted(verb.purpose));
    for (const VerbWords::Flag& flag : verb.flags) {
      script +=
          fmt::format("complete -c opscope -n 'test (commandline -opc)[2] = {} 2>/dev/null'", verb.name);
      for (const std::string& name : flag.names)
        script += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
      if (flag.takes_value)
        script += flag.choices.empty() ? " -r" : fmt::format(" -x -a '{}'", fmt::join(flag.choices, " "));
      script += " -d " + fish_quoted(flag.help) + "\n";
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
