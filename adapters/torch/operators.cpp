// Feeds every PyTorch operator to the recorder. It is compiled on the user's machine, against the user's
// PyTorch, and with NDEBUG, on which the layout of RecordFunction depends.

#include <utility>

#include "inputs.hpp"
#include "named_range.hpp"

namespace opscope::pytorch {
namespace {

SiteCache sites;
at::CallbackHandle attached = 0;

struct OpenOperator final : at::ObserverContext {
  opscope_scope scope{0};
  opscope_async async{0};
  bool is_optimizer_step = false;
};

__attribute__((noinline)) bool describe_site(opscope_site& site, const at::RecordFunction& function,
                                             std::string_view name) {
  Inputs inputs;
  inputs.read(function);
  return opscope_describe_site(&site, OPSCOPE_KIND_OP, name.data(), name.size(), inputs.data(),
                               inputs.size()) != 0;
}

opscope_site* site_of(const at::RecordFunction& function, std::string_view name) {
  try {
    Fingerprint print;
    print.add(name);
    add_inputs(print, function);
    return sites.find_or_add(print, [&](opscope_site& site) { return describe_site(site, function, name); });
  } catch (const std::exception&) {
    return nullptr;
  }
}

__attribute__((noinline)) void begin_in_full(OpenOperator& open, const at::RecordFunction& function,
                                             std::string_view name) {
  opscope_kind kind = OPSCOPE_KIND_OP;
  if (function.scope() == at::RecordScope::USER_SCOPE) {
    kind = kind_of_range(name);
    open.is_optimizer_step = is_optimizer_step(name);
    if (open.is_optimizer_step) enter_optimizer_step();
  }
  if (opscope_is_recording_kind(kind) == 0) return;
  Inputs inputs;
  try {
    inputs.read(function);
  } catch (const std::exception&) {
    // The operator is recorded with the inputs that could be read.
  }
  if (function.isAsync()) {
    open.async = opscope_async_begin(kind, name.data(), name.size(), inputs.data(), inputs.size());
  } else {
    open.scope = opscope_begin(kind, name.data(), name.size(), inputs.data(), inputs.size());
  }
}

std::unique_ptr<at::ObserverContext> on_begin(const at::RecordFunction& function) {
  if (opscope_is_recording() == 0) return nullptr;
  const std::string_view name = function.name();
  auto open = std::make_unique<OpenOperator>();
  const bool is_plain = function.scope() != at::RecordScope::USER_SCOPE && !function.isAsync();
  if (opscope_site* const site = is_plain ? site_of(function, name) : nullptr) {
    open->scope = opscope_begin_site(site, OPSCOPE_KIND_OP, name.data(), name.size());
  } else {
    begin_in_full(*open, function, name);
  }
  return open;
}

void on_end(const at::RecordFunction& /*function*/, at::ObserverContext* context) {
  if (context == nullptr) return;
  const auto* open = static_cast<const OpenOperator*>(context);
  opscope_end(open->scope);
  if (open->async.id != 0) opscope_async_end(open->async);
  if (open->is_optimizer_step) leave_optimizer_step();
}

}  // namespace
}  // namespace opscope::pytorch

// Call it after libtorch is loaded. Gives 0 on success.
extern "C" __attribute__((visibility("default"))) int opscope_torch_attach() {
  using namespace opscope::pytorch;
  try {
    if (attached != 0) return 0;
    // Made now, so that a fork cannot catch another thread making it.
    element_types();
    // Where operators are switched off, PyTorch is spared the cost of reporting them.
    const bool operators = opscope_is_recording_kind(OPSCOPE_KIND_OP) != 0;
    auto callback = at::RecordFunctionCallback(on_begin, on_end).needsInputs(true);
    attached = at::addGlobalCallback(operators ? callback : callback.scopes({at::RecordScope::USER_SCOPE}));
    return 0;
  } catch (const std::exception&) {
    return 1;
  }
}

// Operators that are open go on to their ends.
extern "C" __attribute__((visibility("default"))) void opscope_torch_detach() {
  using namespace opscope::pytorch;
  if (attached != 0) at::removeCallback(std::exchange(attached, 0));
}
