// When and what to record. Include <opscope/opscope.hpp>.
#ifndef OPSCOPE_CPP_CONTROL_HPP
#define OPSCOPE_CPP_CONTROL_HPP

#include <opscope/cpp/events.hpp>
#include <string>
#include <vector>

namespace opscope {
inline namespace OPSCOPE_DETAIL_BUILD {

struct Options : opscope_options {
  explicit Options(const char* directory = nullptr) noexcept : opscope_options{} {
    struct_size = sizeof(opscope_options);
    output = directory;
  }
};

// Kinds and devices to start or stop: Selection{{Kind::op, Kind::data}, {0, 1}}, or one of the presets.
class Selection {
 public:
  Selection(std::initializer_list<Kind> kinds, std::vector<int32_t> devices = {})
      : devices_(std::move(devices)) {
    for (const Kind kind : kinds) kinds_ |= uint64_t{1} << static_cast<opscope_kind>(kind) % 64;
  }

  static Selection host() { return preset(OPSCOPE_ALL_KINDS, false); }
  static Selection device() { return preset(0, true); }
  static Selection both() { return preset(OPSCOPE_ALL_KINDS, true); }

  // It points into this object.
  opscope_selection view() const noexcept {
    return {sizeof(opscope_selection), kinds_, devices_.data(),
            all_devices_ ? OPSCOPE_ALL_DEVICES : devices_.size()};
  }

 private:
  Selection() = default;

  static Selection preset(uint64_t kinds, bool all_devices) {
    Selection made;
    made.kinds_ = kinds;
    made.all_devices_ = all_devices;
    return made;
  }

  uint64_t kinds_ = 0;
  bool all_devices_ = false;
  std::vector<int32_t> devices_;
};

// One user of the process's recording, from its init to its finalize. With no selection, start and stop take
// what its options select.
class [[nodiscard]] Client : public Held {
 public:
  explicit Client(const Options& options = Options()) noexcept { hold(opscope_init(&options, &handle_)); }
  ~Client() { finalize(); }

  Status start() const noexcept { return opscope_start(handle_, nullptr); }
  Status stop() const noexcept { return opscope_stop(handle_, nullptr); }
  Status start(const Selection& selection) const noexcept {
    const opscope_selection view = selection.view();
    return opscope_start(handle_, &view);
  }
  Status stop(const Selection& selection) const noexcept {
    const opscope_selection view = selection.view();
    return opscope_stop(handle_, &view);
  }
  Status finalize() noexcept {
    return let_go([this] { return opscope_finalize(&handle_); });
  }

 private:
  opscope_client handle_{0};
};

// A client that is started for as long as it lives.
class [[nodiscard]] Recording : public Held {
 public:
  explicit Recording(const Options& options = Options()) noexcept : client_(options) {
    hold(client_ ? client_.start() : client_.status());
    if (!*this) client_.finalize();
  }
  explicit Recording(const char* directory) noexcept : Recording(Options(directory)) {}

  Status stop() noexcept {
    return let_go([this] { return client_.finalize(); });
  }

 private:
  Client client_;
};

inline bool is_recording_device(int32_t device) noexcept { return opscope_is_recording_device(device) != 0; }
inline Status synchronize() noexcept { return opscope_synchronize(); }
inline void set_rank(int32_t rank) noexcept { opscope_set_rank(rank); }

// Such as option("job_id"). Empty if there is no such option.
inline std::string option(const char* key) {
  size_t length = 0;
  opscope_get_option(key, nullptr, 0, &length);
  std::string value(length + 1, '\0');
  opscope_get_option(key, value.data(), value.size(), nullptr);
  value.resize(value.find('\0'));
  return value;
}

}  // namespace OPSCOPE_DETAIL_BUILD
}  // namespace opscope

#endif  // OPSCOPE_CPP_CONTROL_HPP
