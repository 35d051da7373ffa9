#include <unistd.h>

#include <memory>

#include "cli/child.hpp"
#include "cli/verb.hpp"

namespace opscope {
namespace {

int prepare(std::string python) {
  if (python.empty()) python = "python3";
  const char* const program =
      "import sys; sys.path[0] = sys.argv[1]; from _opscope_hooks import prepare; sys.exit(prepare.main())";
  execlp(python.c_str(), python.c_str(), "-c", program, installed_part("python").c_str(), nullptr);
  throw Error(python + ": cannot run it: " + describe_errno(errno) + "; give your Python with --python");
}

Action declare_prepare(Flags& flags) {
  const auto python = std::make_shared<std::string>();
  flags.text("--python", "PATH", *python, "The Python whose PyTorch it is for (default: python3)");
  return [python] { return prepare(*python); };
}

}  // namespace

Verb prepare_verb() {
  return {"prepare", "Build the PyTorch adapter now, for machines that have no compiler",
          "  opscope prepare\n"
          "  OPSCOPE_CACHE_DIR=/opt/opscope-cache opscope prepare --python /opt/venv/bin/python",
          declare_prepare};
}

}  // namespace opscope
