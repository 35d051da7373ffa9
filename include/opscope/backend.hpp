// backend.h for C++17, which says what each function does.
#ifndef OPSCOPE_BACKEND_HPP
#define OPSCOPE_BACKEND_HPP

#include <opscope/backend.h>

#include <opscope/runtime.hpp>

namespace opscope {
inline namespace OPSCOPE_DETAIL_BUILD {

// What a back end can do. Override what it has. A function that gives text gives null for success, and none
// may throw.
class DeviceDriver {
 public:
  virtual ~DeviceDriver() = default;

  virtual void notify(const opscope_notice& /*notice*/) {}
  virtual const char* start(int32_t /*device*/) { return nullptr; }
  virtual const char* stop(int32_t device) {
    flush(device);
    return nullptr;
  }
  virtual void flush(int32_t /*device*/) {}
  virtual const char* synchronize(int32_t /*device*/) { return nullptr; }
  virtual const char* queue_marker(int32_t /*device*/, void* /*stream*/, uint64_t /*marker*/) {
    return "it has no markers";
  }

  // Override both, or neither.
  virtual bool can_rest() const { return false; }
  virtual void rest(int32_t /*device*/, bool /*resting*/) {}

  // Whether it is never destroyed, and so can go on through the exit handlers.
  virtual bool is_permanent() const { return false; }

  // Override both, or neither and call opscope_report_clock.
  virtual bool reads_clock() const { return false; }
  virtual const char* read_clock(int32_t /*device*/, uint64_t& /*ticks*/) { return "it has no clock"; }
};

// Adds a driver as a back end for as long as it lives. As a member of the driver, it must be the last, so
// that it goes before what the driver's functions use.
class [[nodiscard]] Backend : public Held {
 public:
  Backend(const char* name, DeviceDriver& driver) noexcept {
    opscope_backend backend{};
    backend.struct_size = sizeof backend;
    backend.name = name;
    backend.user = &driver;
    backend.flags = driver.is_permanent() ? uint32_t{OPSCOPE_BACKEND_PERMANENT} : 0;
    backend.notify = [](void* self, const opscope_notice* notice) { of(self).notify(*notice); };
    backend.start = [](void* self, int32_t device) { return of(self).start(device); };
    backend.stop = [](void* self, int32_t device) { return of(self).stop(device); };
    backend.flush = [](void* self, int32_t device) { of(self).flush(device); };
    backend.synchronize = [](void* self, int32_t device) { return of(self).synchronize(device); };
    backend.queue_marker = [](void* self, int32_t device, void* stream, uint64_t marker) {
      return of(self).queue_marker(device, stream, marker);
    };
    if (driver.can_rest()) {
      backend.rest = [](void* self, int32_t device, int resting) { of(self).rest(device, resting != 0); };
    }
    if (driver.reads_clock()) {
      backend.read_clock = [](void* self, int32_t device, uint64_t* ticks) {
        return of(self).read_clock(device, *ticks);
      };
    }
    hold(opscope_add_backend(&backend, &id_));
  }
  ~Backend() { remove(); }

  // `number` is the one that is wanted, or OPSCOPE_NEXT_DEVICE, and becomes the device's.
  Status open_device(int32_t& number, const char* name, uint64_t ticks_per_second = 0,
                     void* handle = nullptr) const noexcept {
    const opscope_device device{sizeof(opscope_device), id_, number, name, ticks_per_second, handle};
    return opscope_open_device(&device, &number);
  }
  void report_launch(uint64_t launch) const noexcept { opscope_report_launch(id_, launch); }
  Status remove() noexcept {
    return let_go([this] { return opscope_remove_backend(id_); });
  }

 private:
  static DeviceDriver& of(void* self) { return *static_cast<DeviceDriver*>(self); }

  opscope_backend_id id_{0};
};

// An opscope_task that is ready to fill in. It points at the name that it is given.
struct DeviceTask : opscope_task {
  DeviceTask(int32_t on_device, int64_t on_stream, uint64_t from_ticks, uint64_t to_ticks) noexcept
      : opscope_task{} {
    struct_size = sizeof(opscope_task);
    device = on_device;
    stream = on_stream;
    start_ticks = from_ticks;
    end_ticks = to_ticks;
  }

  DeviceTask& named(std::string_view text) noexcept {
    name = text.data();
    name_length = text.size();
    return *this;
  }
  DeviceTask& launched_by(uint64_t launch_id) noexcept {
    launch = launch_id;
    return *this;
  }
  DeviceTask& with_id(uint32_t task_id, uint32_t of_generation = 0) noexcept {
    flags |= OPSCOPE_TASK_HAS_ID;
    id = task_id;
    generation = of_generation;
    return *this;
  }
  Status report() const noexcept { return opscope_report_task(this); }
};

// Receives what back ends report for as long as it lives. Any function may be empty, and none may throw.
class [[nodiscard]] Reporter : public Held {
 public:
  using OnTask = std::function<void(const opscope_task&)>;
  using OnLoss = std::function<void(int32_t device, uint64_t count)>;
  using OnData = std::function<void(int32_t device, std::string_view tag, std::string_view bytes)>;

  explicit Reporter(OnTask on_task, OnLoss on_loss = {}, OnData on_data = {}) noexcept
      : on_task_(std::move(on_task)), on_loss_(std::move(on_loss)), on_data_(std::move(on_data)) {
    opscope_reporter reporter{sizeof(opscope_reporter), this, nullptr, nullptr, nullptr};
    if (on_task_) reporter.on_task = [](void* self, const opscope_task* task) { of(self).on_task_(*task); };
    if (on_loss_)
      reporter.on_loss = [](void* self, int32_t device, uint64_t count) { of(self).on_loss_(device, count); };
    if (on_data_) {
      reporter.on_data = [](void* self, int32_t device, const char* tag, const void* data, size_t size) {
        of(self).on_data_(device, tag, {static_cast<const char*>(data), size});
      };
    }
    hold(opscope_add_reporter(&reporter, &id_));
  }
  ~Reporter() { remove(); }

  Status remove() noexcept {
    return let_go([this] { return opscope_remove_reporter(id_); });
  }

 private:
  static Reporter& of(void* self) { return *static_cast<Reporter*>(self); }

  OnTask on_task_;
  OnLoss on_loss_;
  OnData on_data_;
  opscope_reporter_id id_{0};
};

}  // namespace OPSCOPE_DETAIL_BUILD
}  // namespace opscope

#endif  // OPSCOPE_BACKEND_HPP
