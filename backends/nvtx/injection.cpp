// Turns a program's NVTX marks and ranges into instants and scopes. NVTX loads it, once for each shared
// object that uses NVTX, when NVTX_INJECTION64_PATH names it.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <opscope/opscope.h>
#include <pthread.h>
#include <unistd.h>

#include <vector>

#include "texts.hpp"

namespace opscope::nvtx_in {
namespace {

using Domain = const std::string*;  // null for the default one
using Attributes = const nvtxEventAttributes_t*;

// What opscope itself mirrors to NVTX has been recorded already.
bool is_wanted(Domain domain) {
  return opscope_is_recording_kind(OPSCOPE_KIND_USER) != 0 && (domain == nullptr || *domain != "opscope");
}

// A mark's or a range's name and arguments.
class Event {
 public:
  Event(Domain domain, const char* message) { set_name(domain, message != nullptr ? message : ""); }
  Event(Domain domain, const wchar_t* message) { set_name(domain, text_ = to_utf8(message)); }
  Event(Domain domain, Attributes given) {
    const nvtxEventAttributes_t event =
        given != nullptr && given->size >= sizeof *given ? *given : nvtxEventAttributes_t{};
    std::string_view message;
    if (event.messageType == NVTX_MESSAGE_TYPE_ASCII && event.message.ascii != nullptr)
      message = event.message.ascii;
    if (event.messageType == NVTX_MESSAGE_TYPE_UNICODE) message = text_ = to_utf8(event.message.unicode);
    if (event.messageType == NVTX_MESSAGE_TYPE_REGISTERED && event.message.registered != nullptr) {
      message = *reinterpret_cast<const std::string*>(event.message.registered);
    }
    set_name(domain, message);
    add_payload(event);
    if (event.category == 0) return;
    const std::string* const category = category_name(domain, event.category);
    args_[arg_count_++] =
        category != nullptr
            ? opscope_arg{"category", OPSCOPE_ARG_TEXT, {.text = {category->data(), category->size()}}}
            : opscope_arg{"category", OPSCOPE_ARG_INTEGER, {.integer = event.category}};
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  template <typename Begin>
  uint64_t begin(Begin function) const {
    return function(kind_, name_.data(), name_.size(), args_, arg_count_).id;
  }
  void mark() const { opscope_instant(name_.data(), name_.size()); }

 private:
  void set_name(Domain domain, std::string_view message) {
    name_ = message.empty() ? "(unnamed)" : message;
    if (domain == nullptr) return;
    name_ = text_ = *domain + ":" + std::string(name_);
    // NVIDIA's own libraries have ranges between an operator and its kernels.
    for (const char* library : {"CCCL", "NCCL", "cuBLAS", "cuDNN", "cuFFT", "cuSOLVER", "cuSPARSE"}) {
      if (domain->starts_with(library)) kind_ = OPSCOPE_KIND_RUNTIME;
    }
  }

  void add_payload(const nvtxEventAttributes_t& event) {
    const auto integer = [&](auto value) {
      args_[arg_count_++] = {"payload", OPSCOPE_ARG_INTEGER, {.integer = static_cast<int64_t>(value)}};
    };
    const auto real = [&](double value) {
      args_[arg_count_++] = {"payload", OPSCOPE_ARG_REAL, {.real = value}};
    };
    if (event.payloadType == NVTX_PAYLOAD_TYPE_UNSIGNED_INT64) integer(event.payload.ullValue);
    if (event.payloadType == NVTX_PAYLOAD_TYPE_INT64) integer(event.payload.llValue);
    if (event.payloadType == NVTX_PAYLOAD_TYPE_UNSIGNED_INT32) integer(event.payload.uiValue);
    if (event.payloadType == NVTX_PAYLOAD_TYPE_INT32) integer(event.payload.iValue);
    if (event.payloadType == NVTX_PAYLOAD_TYPE_DOUBLE) real(event.payload.dValue);
    if (event.payloadType == NVTX_PAYLOAD_TYPE_FLOAT) real(event.payload.fValue);
  }

  opscope_kind kind_ = OPSCOPE_KIND_USER;
  std::string text_;
  std::string_view name_;
  opscope_arg args_[2]{};
  size_t arg_count_ = 0;
};

// Each domain has a stack of its own on each thread. Only ranges that are recorded take room.
struct Stack {
  Domain domain;
  int depth = 0;
  std::vector<std::pair<int, opscope_scope>> recorded{};
};

// Under a key and not thread_local, which is destroyed before a thread's last ranges have ended.
Stack& stack_of(Domain domain) {
  using Stacks = std::vector<Stack>;
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    if (pthread_key_create(&made, [](void* stacks) { delete static_cast<Stacks*>(stacks); }) != 0)
      throw std::bad_alloc();
    return made;
  }();
  auto* stacks = static_cast<Stacks*>(pthread_getspecific(key));
  if (stacks == nullptr) pthread_setspecific(key, stacks = new Stacks);
  for (Stack& stack : *stacks) {
    if (stack.domain == domain) return stack;
  }
  return stacks->emplace_back(Stack{domain});
}

template <typename Message>
void mark(Domain domain, Message message) {
  if (is_wanted(domain)) Event(domain, message).mark();
}

template <typename Message>
nvtxRangeId_t start(Domain domain, Message message) {
  return is_wanted(domain) ? Event(domain, message).begin(opscope_async_begin) : 0;
}

void end(Domain /*domain*/, nvtxRangeId_t range) { opscope_async_end({range}); }

template <typename Message>
int push(Domain domain, Message message) {
  const opscope_scope scope{is_wanted(domain) ? Event(domain, message).begin(opscope_begin) : 0};
  // After the scope, which may have been mirrored to NVTX and so have added a stack.
  Stack& stack = stack_of(domain);
  if (scope.id != 0) stack.recorded.emplace_back(stack.depth, scope);
  return stack.depth++;
}

int pop(Domain domain) {
  Stack& stack = stack_of(domain);
  if (stack.depth == 0) return -1;
  const int depth = --stack.depth;
  if (stack.recorded.empty() || stack.recorded.back().first != depth) return depth;
  const opscope_scope scope = stack.recorded.back().second;
  stack.recorded.pop_back();
  opscope_end(scope);
  return depth;
}

std::string text_of(const char* text) { return text != nullptr ? text : ""; }
std::string text_of(const wchar_t* text) { return to_utf8(text); }

template <typename Text>
void set_category(Domain domain, uint32_t category, Text name) {
  name_category(domain, category, text_of(name));
}

template <typename Text>
const std::string* register_string(Domain /*domain*/, Text text) {
  return intern(text_of(text));
}

// XLA takes a domain for a sign that Nsight is listening, and then keeps its ranges from its own profiler,
// whose kernels lose their names. It asks once, before anyone knows whether that profiler will run.
template <typename Text>
const std::string* create_domain(Domain /*none*/, Text text) {
  const std::string name = text_of(text);
  return name != "TSL" ? intern(name) : nullptr;
}

template <typename Text>
void name_thread(Domain /*domain*/, uint32_t thread, Text given) {
  const std::string name = text_of(given);
  // NVTX asks for the kernel's id, and some programs give pthread's.
  if (thread == static_cast<uint32_t>(gettid()) || thread == static_cast<uint32_t>(pthread_self())) {
    opscope_set_thread_name(name.data(), name.size());
  } else {
    opscope_name_thread(thread, name.data(), name.size());
  }
}

// The two forms in which NVTX calls a function, with a domain and without. No exception gets out.
template <auto function>
struct Entry;

template <typename Result, typename... Arguments, Result (*function)(Domain, Arguments...)>
struct Entry<function> {
  static Result in_domain(nvtxDomainHandle_t domain, Arguments... arguments) noexcept try {
    return function(reinterpret_cast<Domain>(domain), arguments...);
  } catch (const std::exception&) {
    return Result();
  }
  static Result plain(Arguments... arguments) noexcept { return in_domain(nullptr, arguments...); }
};

class Table {
 public:
  Table(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (callbacks.GetModuleFunctionTable(module, &table_, &size_) == 0) table_ = nullptr;
  }

  template <typename Function>
  void set(unsigned id, Function* function) const {
    if (table_ != nullptr && id < size_ && table_[id] != nullptr)
      *table_[id] = reinterpret_cast<NvtxFunctionPointer>(reinterpret_cast<void*>(function));
  }

 private:
  NvtxFunctionTable table_ = nullptr;
  unsigned size_ = 0;
};

void fill_tables(const NvtxExportTableCallbacks& callbacks) {
  using Ascii = const char*;
  using Wide = const wchar_t*;
  const Table core(callbacks, NVTX_CB_MODULE_CORE);
  core.set(NVTX_CBID_CORE_MarkEx, Entry<mark<Attributes>>::plain);
  core.set(NVTX_CBID_CORE_MarkA, Entry<mark<Ascii>>::plain);
  core.set(NVTX_CBID_CORE_MarkW, Entry<mark<Wide>>::plain);
  core.set(NVTX_CBID_CORE_RangeStartEx, Entry<start<Attributes>>::plain);
  core.set(NVTX_CBID_CORE_RangeStartA, Entry<start<Ascii>>::plain);
  core.set(NVTX_CBID_CORE_RangeStartW, Entry<start<Wide>>::plain);
  core.set(NVTX_CBID_CORE_RangeEnd, Entry<end>::plain);
  core.set(NVTX_CBID_CORE_RangePushEx, Entry<push<Attributes>>::plain);
  core.set(NVTX_CBID_CORE_RangePushA, Entry<push<Ascii>>::plain);
  core.set(NVTX_CBID_CORE_RangePushW, Entry<push<Wide>>::plain);
  core.set(NVTX_CBID_CORE_RangePop, Entry<pop>::plain);
  core.set(NVTX_CBID_CORE_NameCategoryA, Entry<set_category<Ascii>>::plain);
  core.set(NVTX_CBID_CORE_NameCategoryW, Entry<set_category<Wide>>::plain);
  core.set(NVTX_CBID_CORE_NameOsThreadA, Entry<name_thread<Ascii>>::plain);
  core.set(NVTX_CBID_CORE_NameOsThreadW, Entry<name_thread<Wide>>::plain);
  const Table domains(callbacks, NVTX_CB_MODULE_CORE2);
  domains.set(NVTX_CBID_CORE2_DomainMarkEx, Entry<mark<Attributes>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangeStartEx, Entry<start<Attributes>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangeEnd, Entry<end>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangePushEx, Entry<push<Attributes>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRangePop, Entry<pop>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainNameCategoryA, Entry<set_category<Ascii>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainNameCategoryW, Entry<set_category<Wide>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringA, Entry<register_string<Ascii>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainRegisterStringW, Entry<register_string<Wide>>::in_domain);
  domains.set(NVTX_CBID_CORE2_DomainCreateA, Entry<create_domain<Ascii>>::plain);
  domains.set(NVTX_CBID_CORE2_DomainCreateW, Entry<create_domain<Wide>>::plain);
}

// NVTX's extensions, as in its nvtxExtTypes.h, which older toolkits lack.
struct Extension {
  struct Segment {
    size_t id, slot_count;
    intptr_t* slots;
  };

  uint16_t version, struct_size, module, compatibility;
  size_t segment_count;
  Segment* segments;
};

// These have no name but in their payload, which is not read. A range may begin or end with one, as NCCL's
// do.
int push_with_payload(Domain domain, const void* /*payloads*/, size_t /*count*/) {
  return stack_of(domain).depth++;
}
int pop_with_payload(Domain domain, const void* /*payloads*/, size_t /*count*/) { return pop(domain); }
void end_with_payload(Domain domain, nvtxRangeId_t range, const void* /*payloads*/, size_t /*count*/) {
  end(domain, range);
}

void fill_slots(const Extension& extension) {
  constexpr uint16_t kPayloads = 2;
  constexpr size_t kPush = 3, kPop = 4, kEnd = 6;
  if (extension.module != kPayloads || extension.segment_count == 0 ||
      extension.segments[0].slot_count <= kEnd)
    return;
  intptr_t* const slots = extension.segments[0].slots;
  slots[kPush] = reinterpret_cast<intptr_t>(&Entry<push_with_payload>::in_domain);
  slots[kPop] = reinterpret_cast<intptr_t>(&Entry<pop_with_payload>::in_domain);
  slots[kEnd] = reinterpret_cast<intptr_t>(&Entry<end_with_payload>::in_domain);
}

}  // namespace
}  // namespace opscope::nvtx_in

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtxExtension(
    const void* extension) {
  opscope::nvtx_in::fill_slots(*static_cast<const opscope::nvtx_in::Extension*>(extension));
  return 1;
}

extern "C" __attribute__((visibility("default"))) int InitializeInjectionNvtx2(
    NvtxGetExportTableFunc_t exports) {
  const auto* const callbacks = static_cast<const NvtxExportTableCallbacks*>(exports(NVTX_ETID_CALLBACKS));
  if (callbacks == nullptr) return 0;
  opscope::nvtx_in::fill_tables(*callbacks);
  return 1;
}
