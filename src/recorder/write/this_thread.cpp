#include "recorder/write/this_thread.hpp"

#include <pthread.h>

#include "recorder/store/cut_guard.hpp"

namespace opscope::recorder {

constinit thread_local ThreadWriter* this_thread_writer = nullptr;

namespace {

std::optional<pthread_key_t> writer_key;

void delete_writer(void* writer) {
  const HostGuard guard;
  this_thread_writer = nullptr;
  delete static_cast<ThreadWriter*>(writer);
}

opscope_status keep(opscope_status status, const char* message) noexcept {
  try {
    own_writer().caller().last_error = message;
  } catch (const std::exception&) {
    return status;
  }
  return status;
}

}  // namespace

void prepare_thread_writers() {
  pthread_key_t key{};
  if (pthread_key_create(&key, delete_writer) != 0) throw std::runtime_error("no thread key is left");
  writer_key = key;
}

ThreadWriter& make_own_writer() {
  const HostGuard guard;
  let_bus_errors_in();
  this_thread_writer = new ThreadWriter;
  if (writer_key) pthread_setspecific(*writer_key, this_thread_writer);
  return *this_thread_writer;
}

void refuse_in_free_callback() {
  if (this_thread_writer != nullptr && this_thread_writer->caller().in_free_callback) {
    throw Failure(OPSCOPE_ERROR_IN_CALLBACK,
                  "a reporter or a back end gave a command from inside its callback");
  }
}

opscope_status status_of_exception() noexcept {
  const HostGuard guard;
  try {
    throw;
  } catch (const Failure& failure) {
    return keep(failure.status(), failure.what());
  } catch (const std::exception& error) {
    return keep(OPSCOPE_ERROR_INTERNAL, error.what());
  } catch (...) {
    return keep(OPSCOPE_ERROR_INTERNAL, "a callback threw an exception");
  }
}

}  // namespace opscope::recorder
