#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "inputs.hpp"
#include "site_cache.hpp"

namespace opscope::pytorch {

inline bool is_convolution(std::string_view name) {
  return name == "aten::convolution" || name == "aten::convolution_backward";
}

inline bool is_attention(std::string_view name) { return name.rfind("aten::_scaled_dot_product_", 0) == 0; }

// Finds the site of an operator with its shapes. One that the dispatcher holds is known by the address of its
// name, which spares fetching the name.
class OperatorSites {
 public:
  // Call it once, before the rest.
  void follow_dispatcher() {
    struct Listener final : c10::OpRegistrationListener {
      explicit Listener(std::atomic<uint64_t>& count) : removed(count) {}
      void onOperatorRegistered(const c10::OperatorHandle& /*handle*/) override {}
      void onOperatorDeregistered(const c10::OperatorHandle& /*handle*/) override { ++removed; }
      std::atomic<uint64_t>& removed;
    };
    listening_ = new c10::RegistrationHandleRAII(
        c10::Dispatcher::singleton().addRegistrationListener(std::make_unique<Listener>(removed_)));
  }

  // Its state is 0 if the operator must be spelled out.
  __attribute__((always_inline)) opscope_site find(const at::RecordFunction& function, const char* name) try {
    Fingerprint inputs;
    add_inputs(inputs, function);
    // The autograd engine makes its names anew each time.
    if (function.scope() != at::RecordScope::FUNCTION || function.inputs().empty())
      return by_name(function, name, inputs);
    Fingerprint print = inputs;
    print.add(reinterpret_cast<uintptr_t>(name) + (removed_.load(std::memory_order_relaxed) << 48));
    const opscope_site site = cache_.find_recent(print);
    return site.state != 0 ? site : by_address(function, name, inputs, print);
  } catch (const std::exception&) {
    return {};
  }

 private:
  __attribute__((noinline)) static bool describe(opscope_site& site, const at::RecordFunction& function,
                                                 std::string_view name) {
    if (is_convolution(name) || is_attention(name)) return false;
    Inputs inputs;
    inputs.read(function);
    return opscope_describe_site(&site, OPSCOPE_KIND_OP, name.data(), name.size(), inputs.data(),
                                 inputs.size()) != 0;
  }

  opscope_site stored(const at::RecordFunction& function, std::string_view name, Fingerprint print) {
    return cache_.find_or_add(print, [&](opscope_site& site) { return describe(site, function, name); });
  }

  opscope_site by_name(const at::RecordFunction& function, std::string_view name, Fingerprint print) {
    if (function.isAsync()) return {};
    print.add(name);
    opscope_site site = cache_.find_recent(print);
    if (site.state != 0) return site;
    site = stored(function, name, print);
    if (site.state != 0) cache_.note_recent(print, site);
    return site;
  }

  __attribute__((noinline)) opscope_site by_address(const at::RecordFunction& function, std::string_view name,
                                                    Fingerprint inputs, Fingerprint address) {
    if (!function.operator_name()) return by_name(function, name, inputs);
    inputs.add(name);
    const opscope_site site = stored(function, name, inputs);
    if (site.state != 0) cache_.note_recent(address, site);
    return site;
  }

  SiteCache cache_;
  std::atomic<uint64_t> removed_;           // operators, whose addresses may be used again
  c10::RegistrationHandleRAII* listening_;  // for good: callbacks go on arriving while the process exits
};

}  // namespace opscope::pytorch
