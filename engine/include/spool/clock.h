#pragma once

#include <chrono>
#include <stop_token>

namespace spool {

// Wall-clock time, as stored with messages.
using Timestamp = std::chrono::sys_time<std::chrono::milliseconds>;

// Monotonic time, for waits. It is never stored.
using Instant = std::chrono::steady_clock::time_point;

// A wait that only its condition or a stop token ends.
inline constexpr std::chrono::milliseconds kForever = std::chrono::milliseconds::max();

// The store's only source of time. Implementations must be safe to call from any thread.
class Clock {
 public:
  virtual ~Clock() = default;

  // May step in either direction.
  virtual Timestamp now() const = 0;

  // Never goes back.
  virtual Instant monotonic() const = 0;

  // Blocks until `monotonic()` reaches `deadline` or a stop is requested on `wake`.
  virtual void sleep_until(Instant deadline, std::stop_token wake) = 0;

  // The moment `wait` from now, or `Instant::max()` if that is too far to represent.
  Instant deadline_after(std::chrono::milliseconds wait) const;
};

// The operating system's clocks. Lives as long as the process.
Clock& system_clock();

}  // namespace spool
