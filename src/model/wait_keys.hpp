#pragma once

// The integer arguments by which a runtime call states what it waits for. Back ends write them too, so this
// needs nothing else. A call with several events repeats the last two keys, with a suffix.
namespace opscope {

// The stream that waits. Without it, the call's own tasks wait, or else its thread.
inline constexpr char kWaitingStreamKey[] = "waiting_stream";
// What is waited for: the tasks that this stream had been given, so long before the call began.
inline constexpr char kAwaitedStreamKey[] = "awaited_stream";
inline constexpr char kEventAgeKey[] = "event_age_ns";

}  // namespace opscope
