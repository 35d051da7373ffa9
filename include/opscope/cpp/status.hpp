// What every C++ header shares. Include <opscope/opscope.hpp>.
#ifndef OPSCOPE_CPP_STATUS_HPP
#define OPSCOPE_CPP_STATUS_HPP

#include <opscope/opscope.h>

// Code built with and without OPSCOPE_DISABLE can share a program.
#ifdef OPSCOPE_DISABLE
#define OPSCOPE_DETAIL_BUILD disabled
#else
#define OPSCOPE_DETAIL_BUILD enabled
#endif

namespace opscope {
inline namespace OPSCOPE_DETAIL_BUILD {

// True for success. opscope_last_error() says why not.
class Status {
 public:
  Status(opscope_status code = OPSCOPE_OK) noexcept : code_(code) {}

  explicit operator bool() const noexcept { return code_ == OPSCOPE_OK; }
  opscope_status code() const noexcept { return code_; }
  const char* name() const noexcept { return opscope_status_name(code_); }

 private:
  opscope_status code_;
};

// The base of objects that hold something for as long as they live. One is false if it could not get it, or
// has let it go.
class Held {
 public:
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;

  explicit operator bool() const noexcept { return static_cast<bool>(status_); }
  Status status() const noexcept { return status_; }

 protected:
  Held() noexcept = default;
  ~Held() = default;

  void hold(Status status) noexcept { status_ = status; }
  template <typename Release>
  Status let_go(Release release) noexcept {
    if (!status_) return OPSCOPE_ERROR_NOT_INITIALIZED;
    const Status released = release();
    if (released.code() != OPSCOPE_ERROR_IN_CALLBACK) status_ = OPSCOPE_ERROR_NOT_INITIALIZED;
    return released;
  }

 private:
  Status status_ = OPSCOPE_ERROR_NOT_INITIALIZED;
};

}  // namespace OPSCOPE_DETAIL_BUILD
}  // namespace opscope

#endif  // OPSCOPE_CPP_STATUS_HPP
