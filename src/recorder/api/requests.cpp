// opscope/c/requests.h

#include "recorder/write/this_thread.hpp"

using namespace opscope;
using namespace opscope::recorder;

namespace {

constinit std::atomic<uint64_t> requests_begun = 0;

// It is cut between characters.
std::string_view shortened_name(std::string_view name) {
  size_t size = 128;
  while (size > 0 && size < name.size() && (static_cast<uint8_t>(name[size]) & 0xC0) == 0x80) --size;
  return name.substr(0, size);
}

void record_request(opscope_request request, format::RequestEvent event, uint64_t value) {
  if (request.id == 0 || !keeps_events()) return;
  record_extra(format::Extra::request, [&](ThreadWriter&, auto& out) {
    out.number(request.id).number(static_cast<uint64_t>(event)).number(value);
  });
}

}  // namespace

// Each has a name of its own, so that goes with the event and is no site.
opscope_request opscope_request_begin(const char* name, size_t length, int64_t prompt_tokens,
                                      int64_t arrival_ns) {
  if (!keeps_events()) return {0};
  const uint64_t id = ++requests_begun;
  const int64_t age_ns = arrival_ns > 0 ? std::max<int64_t>(clock_ns(CLOCK_MONOTONIC) - arrival_ns, 0) : 0;
  record_extra(format::Extra::request, [&](ThreadWriter&, auto& out) {
    out.number(id).number(static_cast<uint64_t>(format::RequestEvent::begin));
    out.number(std::max<int64_t>(prompt_tokens, 0)).number(age_ns);
    out.text(shortened_name(text_of(name, length)));
  });
  return {id};
}

void opscope_request_join(opscope_request request) { record_request(request, format::RequestEvent::join, 0); }

void opscope_request_join_with_prompt(opscope_request request, uint32_t more_tokens) {
  record_request(request, format::RequestEvent::join, more_tokens);
}

void opscope_request_token(opscope_request request, uint32_t count) {
  if (count > 0) record_request(request, format::RequestEvent::token, count);
}

void opscope_request_end(opscope_request request, opscope_outcome outcome) {
  record_request(request, format::RequestEvent::end, outcome);
}
