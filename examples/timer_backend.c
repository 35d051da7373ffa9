/* The smallest whole back end, in plain C. Its "device" is a timer that ticks in microseconds and runs one
 * task between each two flushes. Build it as a shared object, and name it in the option `backends`:
 *
 *   cc -shared -fPIC timer_backend.c -o timer.so $(pkg-config --cflags --libs opscope)
 *   opscope run --backends ./timer.so -- PROGRAM
 */
#include <opscope/backend.h>

typedef struct timer {
  int64_t zero_ns;
  uint64_t reported_until;
} timer;

static uint64_t ticks_of(const timer* self) { return (uint64_t)(opscope_now_ns() - self->zero_ns) / 1000; }

static const char* read_clock(void* self, int32_t device, uint64_t* ticks) {
  (void)device;
  *ticks = ticks_of(self);
  return NULL;
}

static const char* start(void* user, int32_t device) {
  timer* self = user;
  self->reported_until = ticks_of(self);
  return opscope_report_data(device, "timer/unit", "us", 2) == OPSCOPE_OK ? NULL : opscope_last_error();
}

static void flush(void* user, int32_t device) {
  timer* self = user;
  const opscope_task task = {.struct_size = sizeof task,
                             .device = device,
                             .start_ticks = self->reported_until,
                             .end_ticks = ticks_of(self),
                             .name = "tick",
                             .name_length = 4};
  opscope_report_task(&task);
  self->reported_until = task.end_ticks;
}

static const char* stop(void* self, int32_t device) {
  flush(self, device);
  return NULL;
}

opscope_status opscope_backend_main(void) {
  static timer only;
  only.zero_ns = opscope_now_ns();
  const opscope_backend backend = {.struct_size = sizeof backend,
                                   .name = "timer",
                                   .user = &only,
                                   .start = start,
                                   .stop = stop,
                                   .flush = flush,
                                   .read_clock = read_clock};
  opscope_device device = {.struct_size = sizeof device,
                           .number = OPSCOPE_NEXT_DEVICE,
                           .name = "a timer",
                           .ticks_per_second = 1000000};
  const opscope_status status = opscope_add_backend(&backend, &device.backend);
  return status != OPSCOPE_OK ? status : opscope_open_device(&device, NULL);
}
