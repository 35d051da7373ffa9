#include <memory>

#include "cli/reading.hpp"
#include "report/answers.hpp"

namespace opscope {
namespace {

struct RequestsArguments : Reading {
  std::string request;
};

Action declare_requests(Flags& flags) {
  const auto arguments = std::make_shared<RequestsArguments>();
  flags.text("--request", "NAME", arguments->request, "Show this one's steps, and where their time went");
  arguments->declare(flags);
  return [arguments] {
    return arguments->answer({.of = Question::Of::requests, .request = arguments->request});
  };
}

}  // namespace

Verb requests_verb() {
  return {"requests", "List requests of inference: queueing, first token and time a token",
          "  opscope requests my-trace\n"
          "  opscope requests my-trace --request 'generate 7'",
          declare_requests};
}

}  // namespace opscope
