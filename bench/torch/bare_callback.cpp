// The floor under any PyTorch profiler that records shapes: a callback that asks for inputs and does nothing.

#include <ATen/record_function.h>

namespace {

at::CallbackHandle attached = 0;

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& /*function*/) { return nullptr; }
void on_end(const at::RecordFunction& /*function*/, at::ObserverContext* /*context*/) {}

}  // namespace

extern "C" __attribute__((visibility("default"))) void bare_attach() {
  using at::RecordScope;
  attached = at::addGlobalCallback(
      at::RecordFunctionCallback(on_begin, on_end)
          .needsInputs(true)
          .scopes({RecordScope::FUNCTION, RecordScope::BACKWARD_FUNCTION, RecordScope::USER_SCOPE}));
}

extern "C" __attribute__((visibility("default"))) void bare_detach() { at::removeCallback(attached); }
