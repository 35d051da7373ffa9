// A verb for each question in the list.

#include <unistd.h>

#include <memory>

#include "cli/reading.hpp"
#include "questions/list.hpp"

namespace opscope {
namespace {

class FlagParameters final : public Parameters {
 public:
  explicit FlagParameters(Flags& flags) : flags_(flags) {}

  void choice(const Name& name, const std::vector<std::string>& choices, std::string& into,
              const std::string& help) override {
    flags_.choice(flag_named(name.flag), choices, into, help);
  }
  void flag(const Name& name, bool& into, const std::string& help) override {
    flags_.flag(flag_named(name.flag), into, help);
  }
  void text(const Name& name, const std::string& placeholder, std::string& into,
            const std::string& help) override {
    flags_.text(flag_named(name.flag), placeholder, into, help);
  }
  void repeated(const Name& name, const std::string& placeholder, std::vector<std::string>& into,
                const std::string& help) override {
    flags_.repeated(flag_named(name.flag), placeholder, into, help);
  }

 private:
  Flags& flags_;
};

template <Question Asked>
Action declare_question(Flags& flags) {
  const auto question = std::make_shared<Asked>();
  const auto reading = std::make_shared<Reading>(Reading{.top = Asked::kAbout.top});
  FlagParameters parameters(flags);
  question->declare(parameters);
  reading->declare(flags);
  return [question, reading] {
    check_parameters(*question);
    const Trace trace = reading->load();
    const Answer made = answer(*question, trace, reading->name());
    reading->print(STDOUT_FILENO, made(reading->output(STDOUT_FILENO)), trace.quality);
    return 0;
  };
}

}  // namespace

std::vector<Verb> question_verbs() {
  std::vector<Verb> verbs;
  for_each_question([&]<Question Asked>(const Asked& /*question*/) {
    verbs.push_back(
        {Asked::kAbout.name, Asked::kAbout.purpose, Asked::kAbout.examples, declare_question<Asked>});
  });
  return verbs;
}

}  // namespace opscope
