#include "sequences.hpp"

#include <atomic>
#include <string>
#include <utility>

namespace opscope::llama {
namespace {

std::atomic<int64_t> steps_begun = 0, requests_begun = 0;

}  // namespace

Sequences::~Sequences() {
  opscope_step_end_at_last_event(step_);
  for (const auto& [id, sequence] : sequences_) sequence.end();
}

// Nobody wanted the output of one that has no token, such as a server's trial of its context.
void Sequences::Sequence::end() const {
  opscope_request_end(request, has_tokens ? OPSCOPE_REQUEST_DONE : OPSCOPE_REQUEST_CANCELLED);
}

std::map<int32_t, Sequences::Share> Sequences::shares_of(const Batch& batch) {
  std::map<int32_t, Share> shares;
  const bool has_sequences = batch.sequences != nullptr && batch.sequence_counts != nullptr;
  for (int32_t at = 0; at < batch.size; ++at) {
    for (int32_t place = 0; place < (has_sequences ? batch.sequence_counts[at] : 1); ++place) {
      Share& share = shares[has_sequences ? batch.sequences[at][place] : 0];
      if (share.tokens++ == 0 && batch.positions != nullptr) share.first_position = batch.positions[at];
      const bool has_output = batch.outputs != nullptr ? batch.outputs[at] != 0 : at + 1 == batch.size;
      share.outputs += has_output ? 1 : 0;
    }
  }
  return shares;
}

void Sequences::begin_step(const Batch& batch) {
  // Nobody waited for the last step's outputs.
  opscope_step_end_at_last_event(std::exchange(step_, {}));
  with_outputs_.clear();
  const std::map<int32_t, Share> shares = is_warmup_ ? std::map<int32_t, Share>() : shares_of(batch);
  bool prefills = shares.empty(), decodes = false;
  for (const auto& [id, share] : shares) {
    const auto [known, is_new] = sequences_.try_emplace(id);
    Sequence& sequence = known->second;
    // Drafted tokens all have outputs, and those that were rejected are written over.
    const bool is_in_place = share.first_position < 0 || (share.first_position <= sequence.next_position &&
                                                          share.first_position >= sequence.least_position);
    const bool goes_on = sequence.has_tokens && share.outputs == share.tokens && is_in_place;
    if (is_new || (sequence.has_tokens && !goes_on) || share.first_position == 0) {
      sequence.end();
      const std::string name = "completion " + std::to_string(requests_begun++);
      sequence = {opscope_request_begin(name.data(), name.size(), 0, 0)};
    }
    (sequence.has_tokens ? decodes : prefills) = true;
    const int64_t first_position = share.first_position < 0 ? sequence.next_position : share.first_position;
    sequence.least_position = first_position + 1;
    sequence.next_position = first_position + share.tokens;
    if (share.outputs > 0) with_outputs_.insert(id);
  }
  const std::string_view label = !decodes ? "prefill" : prefills ? "mixed" : "decode";
  const bool is_first = labels_.insert(label).second;
  step_ = opscope_step_begin(steps_begun++, label.data(), label.size(),
                             OPSCOPE_STEP_IMPLIED | (is_first || is_warmup_ ? OPSCOPE_STEP_WARMUP : 0));
  for (const auto& [id, share] : shares) {
    const Sequence& sequence = sequences_[id];
    opscope_request_join_with_prompt(sequence.request,
                                     sequence.has_tokens ? 0 : static_cast<uint32_t>(share.tokens));
  }
}

void Sequences::on_decoded() {
  if (with_outputs_.empty()) end_step();
}

void Sequences::end_step() { opscope_step_end(std::exchange(step_, {})); }

void Sequences::on_logits() {
  for (const int32_t id : std::exchange(with_outputs_, {})) {
    sequences_[id].has_tokens = true;
    opscope_request_token(sequences_[id].request, 1);
  }
  end_step();
}

void Sequences::on_embeddings() {
  for (const int32_t id : std::exchange(with_outputs_, {})) {
    const auto sequence = sequences_.find(id);
    // Some programs read both, to draft tokens.
    if (sequence->second.has_tokens) {
      with_outputs_.insert(id);
      continue;
    }
    opscope_request_end(sequence->second.request, OPSCOPE_REQUEST_DONE);
    sequences_.erase(sequence);
  }
  end_step();
}

}  // namespace opscope::llama
