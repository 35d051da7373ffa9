// Requests of inference. Include <opscope/opscope.hpp>.
#ifndef OPSCOPE_CPP_REQUESTS_HPP
#define OPSCOPE_CPP_REQUESTS_HPP

#include <opscope/cpp/events.hpp>

namespace opscope {
inline namespace OPSCOPE_DETAIL_BUILD {

// From a request's arrival to its last token. It can be moved to any thread. One that is destroyed before its
// end counts as cancelled.
class [[nodiscard]] Request {
 public:
  Request() noexcept = default;
  explicit Request(std::string_view name, int64_t prompt_tokens = 0, int64_t arrival_ns = 0) noexcept {
    if (is_recording()) handle_ = opscope_request_begin(name.data(), name.size(), prompt_tokens, arrival_ns);
  }
  Request(Request&& other) noexcept : handle_(std::exchange(other.handle_, opscope_request{0})) {}
  Request& operator=(Request&& other) noexcept {
    const opscope_request taken = std::exchange(other.handle_, opscope_request{0});
    cancel();
    handle_ = taken;
    return *this;
  }
  ~Request() { cancel(); }

  // It takes part in the step that is open, or else in the next.
  void join() const noexcept {
    if (handle_.id != 0) opscope_request_join(handle_);
  }
  void token(uint32_t count = 1) const noexcept {
    if (handle_.id != 0) opscope_request_token(handle_, count);
  }
  void end() noexcept { finish(OPSCOPE_REQUEST_DONE); }
  void cancel() noexcept { finish(OPSCOPE_REQUEST_CANCELLED); }
  void fail() noexcept { finish(OPSCOPE_REQUEST_FAILED); }

 private:
  void finish(opscope_outcome outcome) noexcept {
    if (handle_.id != 0) opscope_request_end(std::exchange(handle_, opscope_request{0}), outcome);
  }

  opscope_request handle_{0};
};

}  // namespace OPSCOPE_DETAIL_BUILD
}  // namespace opscope

#endif  // OPSCOPE_CPP_REQUESTS_HPP
