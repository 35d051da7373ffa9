#pragma once

#include <opscope/opscope.h>

#include <map>
#include <set>
#include <string_view>

namespace opscope::llama {

// llama.h's llama_batch.
struct Batch {
  int32_t size;
  const int32_t* tokens;
  const float* embeddings;
  const int32_t* positions;
  const int32_t* sequence_counts;
  const int32_t* const* sequences;
  const int8_t* outputs;
};

// Makes steps and requests of what one context is given. llama.cpp knows no requests, so one is a sequence's
// prompt and the tokens that follow it.
class Sequences {
 public:
  Sequences() = default;
  Sequences(const Sequences&) = delete;
  Sequences& operator=(const Sequences&) = delete;
  ~Sequences();

  void set_warmup(bool is_warmup) { is_warmup_ = is_warmup; }
  void begin_step(const Batch& batch);
  // A GPU may still be at work, so a step that has outputs goes on until they are waited for.
  void on_decoded();
  void end_step();
  // The program reads the last step's logits.
  void on_logits();
  // It reads pooled embeddings, which end a prompt's request.
  void on_embeddings();

 private:
  struct Sequence {
    opscope_request request{0};
    int64_t least_position = 0, next_position = 0;  // between which it may go on
    bool has_tokens = false;

    void end() const;
  };

  // What one batch has of a sequence.
  struct Share {
    int64_t tokens = 0, outputs = 0;
    int64_t first_position = -1;  // -1 if it follows what came before
  };

  static std::map<int32_t, Share> shares_of(const Batch& batch);

  std::map<int32_t, Sequence> sequences_;
  std::set<int32_t> with_outputs_;
  std::set<std::string_view> labels_;
  opscope_step step_{0};
  bool is_warmup_ = false;
};

}  // namespace opscope::llama
