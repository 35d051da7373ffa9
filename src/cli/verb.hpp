#pragma once

#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace opscope {

// What a verb accepts. Only command_line.cpp includes CLI11, which is slow to compile.
class Flags {
 public:
  Flags(CLI::App& app, const std::vector<std::string>& after_dashes)
      : app_(app), after_dashes_(after_dashes) {}

  void flag(const std::string& names, bool& into, const std::string& help);
  void text(const std::string& names, const std::string& placeholder, std::string& into,
            const std::string& help);
  // The value that `into` has now, if any, is the default.
  void choice(const std::string& names, const std::vector<std::string>& choices, std::string& into,
              const std::string& help);
  void count(const std::string& names, size_t& into, const std::string& help);
  // For a flag that is wrong in some calls, even with its default value.
  void note_if_given(const std::string& name, bool& into);
  // The next word that is no flag. It must be there, and be one of `choices` if there are any.
  void word(const std::string& name, const std::vector<std::string>& choices, std::string& into,
            const std::string& help);
  // Any number of words, after a flag or on their own.
  void words(const std::string& names, const std::string& placeholder, std::vector<std::string>& into,
             const std::string& help);
  // A flag that takes one word, and may be given again.
  void repeated(const std::string& names, const std::string& placeholder, std::vector<std::string>& into,
                const std::string& help);
  // One or more words after the flags. A command takes all that follows its first word, flags too.
  void paths(const std::string& name, std::vector<std::string>& into, const std::string& help);
  void command(const std::string& name, std::vector<std::string>& into, const std::string& help);

 private:
  CLI::App& app_;
  const std::vector<std::string>& after_dashes_;
};

// Gives the exit status, or throws Error.
using Action = std::function<int()>;

struct Verb {
  const char* name;
  const char* purpose;
  const char* examples;
  Action (*declare)(Flags& flags);
};

// "pool_size" gives "--pool-size".
std::string flag_named(std::string_view name);

std::vector<Verb> question_verbs();
Verb convert_verb();
Verb ctl_verb();
Verb diff_verb();
Verb doctor_verb();
Verb export_verb();
Verb metrics_verb();
Verb prepare_verb();
Verb report_verb();
Verb run_verb();
Verb status_verb();

int run_command_line(int argc, char** argv);

}  // namespace opscope
