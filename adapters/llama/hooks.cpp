// Records a program that is linked to llama.cpp's shared libraries. libopscope_reach.so loads it there.

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <mutex>
#include <utility>

#include "imports.hpp"
#include "sequences.hpp"

namespace opscope::llama {
namespace {

struct Originals {
  int32_t (*decode)(void*, Batch);
  void (*synchronize)(void*);
  float* (*logits)(void*);
  float* (*logits_at)(void*, int32_t);
  float* (*embeddings)(void*, int32_t);
  int32_t (*sample)(void*, void*, int32_t);
  void (*set_warmup)(void*, bool);
  void (*free)(void*);
  int (*compute_graph)(void*, void*);
  bool (*begin_node)(void*, void*);
  void (*norm_and_multiply)(void*, void*, void*, void*);
  const char* (*name_of_op)(const void*);
};
Originals originals{};
void* llama_library = nullptr;

struct Contexts {
  std::mutex mutex;
  std::map<void*, Sequences> all;
};

Contexts& contexts() {
  static auto* const only = new Contexts;
  return *only;
}

template <typename Use>
void with_context(void* context, Use use) noexcept try {
  const std::lock_guard lock(contexts().mutex);
  use(contexts().all[context]);
} catch (const std::exception&) {
  // With no memory, the step goes unrecorded.
}

// The thread that calls llama_decode is the first of those that compute, and runs a part of every node.
constinit thread_local bool is_decoding = false;
constinit thread_local opscope_scope open_node{0};

void switch_node(const char* name) {
  opscope_end(open_node);
  open_node = name != nullptr
                  ? opscope_begin(OPSCOPE_KIND_OP, name, std::string_view(name).size(), nullptr, 0)
                  : opscope_scope{0};
}

bool begin_node(void* parameters, void* tensor) {
  if (is_decoding) switch_node(originals.name_of_op(tensor));
  return originals.begin_node(parameters, tensor);
}

void norm_and_multiply(void* parameters, void* first, void* second, void* third) {
  if (is_decoding) switch_node("RMS_NORM+MUL");
  originals.norm_and_multiply(parameters, first, second, third);
}

int compute_graph(void* graph, void* plan) {
  const int status = originals.compute_graph(graph, plan);
  switch_node(nullptr);
  return status;
}

template <typename Function>
Redirection redirection(const char* name, Function* to, Function*& original) {
  return {name, reinterpret_cast<void*>(to), reinterpret_cast<void**>(&original)};
}

// The CPU's back end is loaded by now. ggml's public callback would split the graph, and so end its fusing.
void follow_nodes() noexcept try {
  redirect_imports(std::array{redirection("ggml_graph_compute", compute_graph, originals.compute_graph)},
                   llama_library);
  if (originals.compute_graph == nullptr || originals.name_of_op == nullptr) return;
  redirect_imports(std::array{redirection("ggml_cpu_extra_compute_forward", begin_node, originals.begin_node),
                              redirection("ggml_compute_forward_rms_norm_mul_fused", norm_and_multiply,
                                          originals.norm_and_multiply)},
                   llama_library);
} catch (const std::exception&) {
  // Steps and requests are still recorded.
}

int32_t decode(void* context, Batch batch) {
  struct Call {
    opscope_scope scope =
        opscope_begin(OPSCOPE_KIND_OP, "llama_decode", std::string_view("llama_decode").size(), nullptr, 0);
    bool was_decoding = std::exchange(is_decoding, scope.id != 0);

    ~Call() {
      is_decoding = was_decoding;
      opscope_end(scope);
    }
  };
  static std::once_flag once;
  std::call_once(once, follow_nodes);
  with_context(context, [&](Sequences& own) { own.begin_step(batch); });
  const int32_t status = (Call(), originals.decode(context, batch));
  with_context(context, [](Sequences& own) { own.on_decoded(); });
  return status;
}

void synchronize(void* context) {
  originals.synchronize(context);
  with_context(context, [](Sequences& own) { own.end_step(); });
}

template <typename Result>
Result after_logits(void* context, Result result) {
  with_context(context, [](Sequences& own) { own.on_logits(); });
  return result;
}

float* logits(void* context) { return after_logits(context, originals.logits(context)); }
float* logits_at(void* context, int32_t at) {
  return after_logits(context, originals.logits_at(context, at));
}
float* embeddings(void* context, int32_t sequence) {
  float* const result = originals.embeddings(context, sequence);
  if (result != nullptr) with_context(context, [](Sequences& own) { own.on_embeddings(); });
  return result;
}
int32_t sample(void* sampler, void* context, int32_t at) {
  return after_logits(context, originals.sample(sampler, context, at));
}

void set_warmup(void* context, bool is_warmup) {
  with_context(context, [&](Sequences& own) { own.set_warmup(is_warmup); });
  originals.set_warmup(context, is_warmup);
}

void free_context(void* context) {
  {
    const std::lock_guard lock(contexts().mutex);
    contexts().all.erase(context);
  }
  originals.free(context);
}

// Until ggml 1.0 as far as is known, and since it has had a version at all, a batch is as Batch has it.
bool is_known(const char* version) { return std::string_view(version).starts_with("0."); }

__attribute__((constructor)) void attach() try {
  for (const char* name : {"libllama.so.0", "libllama.so"}) {
    if (llama_library == nullptr) llama_library = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
  }
  const auto version = reinterpret_cast<const char* (*)()>(
      llama_library != nullptr ? dlsym(llama_library, "ggml_version") : nullptr);
  if (version == nullptr || !is_known(version())) {
    std::fprintf(stderr,
                 "opscope: llama.cpp is not being recorded: that needs its shared libraries, with a ggml of "
                 "version 0, and this has %s\n",
                 version != nullptr ? version() : "none");
    return;
  }
  originals.name_of_op = reinterpret_cast<const char* (*)(const void*)>(dlsym(llama_library, "ggml_op_desc"));
  redirect_imports(std::array{redirection("llama_decode", decode, originals.decode),
                              redirection("llama_synchronize", synchronize, originals.synchronize),
                              redirection("llama_get_logits", logits, originals.logits),
                              redirection("llama_get_logits_ith", logits_at, originals.logits_at),
                              redirection("llama_get_embeddings_seq", embeddings, originals.embeddings),
                              redirection("llama_sampler_sample", sample, originals.sample),
                              redirection("llama_set_warmup", set_warmup, originals.set_warmup),
                              redirection("llama_free", free_context, originals.free)},
                   llama_library);
} catch (const std::exception&) {
  // What has not been redirected runs as it would have.
}

}  // namespace
}  // namespace opscope::llama
