#include <CLI/CLI.hpp>
#include <cstdio>
#include <new>

#include "base/text.hpp"
#include "cli/completion.hpp"
#include "cli/verb.hpp"
#include "report/terminal.hpp"

namespace opscope {
namespace {

constexpr int kUsageOrInputError = 2;

int fail(const std::string& message) {
  std::fprintf(stderr, "opscope: %s\n", printable(message).c_str());
  return kUsageOrInputError;
}

// The help shows them as a|b, and a placeholder in capitals.
std::vector<std::string> choices_of(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  if (type.find('|') == std::string::npos || type != to_lower(type)) return {};
  return CLI::detail::split(type, '|');
}

std::vector<VerbWords> words_of(CLI::App& app) {
  std::vector<VerbWords> verbs;
  for (CLI::App* sub : app.get_subcommands({})) {
    VerbWords& verb = verbs.emplace_back(VerbWords{sub->get_name(), sub->get_description()});
    for (const CLI::Option* option : sub->get_options()) {
      if (!option->nonpositional()) {
        verb.places.push_back(choices_of(*option));
        continue;
      }
      VerbWords::Flag& flag = verb.flags.emplace_back(VerbWords::Flag{
          {}, option->get_description(), option->get_expected_min() > 0, choices_of(*option)});
      for (const std::string& name : option->get_snames()) flag.names.push_back("-" + name);
      for (const std::string& name : option->get_lnames()) flag.names.push_back("--" + name);
    }
  }
  return verbs;
}

// It is here, as it needs all the other verbs.
std::pair<CLI::App*, Action> add_completion(CLI::App& app) {
  CLI::App* sub = app.add_subcommand("completion", "Print a script that completes verbs and flags in a shell")
                      ->group("Verbs");
  sub->footer("Examples:\n  source <(opscope completion bash)\n  opscope completion fish | source");
  const auto shell = std::make_shared<std::string>();
  Flags(*sub, {}).word("SHELL", {"bash", "zsh", "fish"}, *shell, "The shell to complete in");
  return {sub, [&app, shell] {
            return std::fputs(completion_script(*shell, words_of(app)).c_str(), stdout) < 0
                       ? kUsageOrInputError
                       : 0;
          }};
}

int parse_and_run(int argc, char** argv) {
  CLI::App app("A flight recorder and performance analyser for machine-learning programs.\n", "opscope");
  app.set_version_flag("--version", "opscope " OPSCOPE_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "VERB");
  app.get_formatter()->label("REQUIRED", "");
  app.get_formatter()->column_width(32);
  app.footer(
      "Examples:\n  opscope run -- python train.py\n  opscope summary trace.json.gz\n  opscope ops --help");

  const int own_words = argc > 1 && std::string_view(argv[1]) == run_verb().name
                            ? static_cast<int>(std::find(argv, argv + argc, std::string_view("--")) - argv)
                            : argc;
  const std::vector<std::string> after_dashes(argv + std::min(own_words + 1, argc), argv + argc);

  std::vector<std::pair<CLI::App*, Action>> actions;
  std::vector<Verb> all_verbs = question_verbs();
  all_verbs.insert(all_verbs.begin(), run_verb());
  all_verbs.insert(all_verbs.end(), {diff_verb(), report_verb(), export_verb(), convert_verb(), status_verb(),
                                     metrics_verb(), ctl_verb(), doctor_verb(), prepare_verb()});
  for (const Verb& verb : all_verbs) {
    CLI::App* sub = app.add_subcommand(verb.name, verb.purpose)->group("Verbs");
    sub->footer(std::string("Examples:\n") + verb.examples);
    Flags flags(*sub, after_dashes);
    actions.emplace_back(sub, verb.declare(flags));
  }
  actions.push_back(add_completion(app));
  try {
    app.parse(own_words, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::vector<CLI::App*> verbs =
        app.get_subcommands([&](CLI::App* sub) { return sub->get_name() == argv[1]; });
    if (verbs.empty()) return fail(std::string("no verb '") + argv[1] + "'; `opscope --help` lists them");
    return fail(std::string(error.what()) + "; see `opscope " + verbs.front()->get_name() + " --help`");
  }
  for (const auto& [sub, action] : actions) {
    if (sub->parsed()) return action();
  }
  std::fputs(app.help().c_str(), stderr);
  return kUsageOrInputError;
}

}  // namespace

std::string flag_named(std::string_view name) {
  std::string flag = concat("--", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

void Flags::flag(const std::string& names, bool& into, const std::string& help) {
  app_.add_flag(names, into, help);
}

void Flags::text(const std::string& names, const std::string& placeholder, std::string& into,
                 const std::string& help) {
  app_.add_option(names, into, help)->type_name(placeholder);
}

void Flags::choice(const std::string& names, const std::vector<std::string>& choices, std::string& into,
                   const std::string& help) {
  app_.add_option(names, into, into.empty() ? help : help + " (default: " + into + ")")
      ->type_name(CLI::detail::join(choices, "|"))
      ->check(CLI::IsMember(choices).description(""));
}

void Flags::count(const std::string& names, size_t& into, const std::string& help) {
  app_.add_option(names, into, help + " (default: " + std::to_string(into) + ")")
      ->type_name("N")
      ->check([](const std::string& text) {
        return parse_integer<size_t>(text) ? "" : text + " is not a count";
      });
}

void Flags::note_if_given(const std::string& name, bool& into) {
  app_.get_option(name)->each([&into](const std::string&) { into = true; });
}

void Flags::word(const std::string& name, const std::vector<std::string>& choices, std::string& into,
                 const std::string& help) {
  CLI::Option* option =
      app_.add_option(name, into, help)->type_name(CLI::detail::join(choices, "|"))->required();
  if (!choices.empty()) option->check(CLI::IsMember(choices).description(""));
}

void Flags::words(const std::string& names, const std::string& placeholder, std::vector<std::string>& into,
                  const std::string& help) {
  app_.add_option(names, into, help)->type_name(placeholder);
}

void Flags::repeated(const std::string& names, const std::string& placeholder, std::vector<std::string>& into,
                     const std::string& help) {
  app_.add_option(names, into, help)->type_name(placeholder)->allow_extra_args(false);
}

void Flags::paths(const std::string& name, std::vector<std::string>& into, const std::string& help) {
  app_.add_option(name, into, help)->type_name("")->required();
}

void Flags::command(const std::string& name, std::vector<std::string>& into, const std::string& help) {
  // CLI11 would read a word such as "[1,2]" as a list, so what follows -- never reaches it.
  app_.add_option(name, into, help)->type_name("");
  app_.positionals_at_end();
  app_.parse_complete_callback([&into, after = after_dashes_, name] {
    if (!into.empty() && !after.empty()) into.emplace_back("--");
    into.insert(into.end(), after.begin(), after.end());
    if (into.empty()) throw CLI::RequiredError(name);
  });
}

int run_command_line(int argc, char** argv) {
  try {
    return parse_and_run(argc, argv);
  } catch (const std::bad_alloc&) {
    return fail("out of memory; choose part of the trace with --steps or --time, or give fewer files");
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

}  // namespace opscope
