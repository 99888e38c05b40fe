#include "spool/clock.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

namespace spool {
namespace {

class SystemClock final : public Clock {
 public:
  Timestamp now() const override {
    return std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now());
  }

  Instant monotonic() const override { return std::chrono::steady_clock::now(); }

  void sleep_until(Instant deadline, std::stop_token wake) override {
    std::mutex mutex;
    std::condition_variable_any never_notified;
    std::unique_lock lock(mutex);
    never_notified.wait_until(lock, wake, deadline, [] { return false; });
  }
};

}  // namespace

Instant Clock::deadline_after(std::chrono::milliseconds wait) const {
  const Instant start = monotonic();
  if (wait >= std::chrono::floor<std::chrono::milliseconds>(Instant::max() - start)) {
    return Instant::max();
  }
  return start + std::max(wait, std::chrono::milliseconds(0));
}

Clock& system_clock() {
  // Never destroyed, so that a store in a static variable can still close.
  static auto* const clock = new SystemClock;
  return *clock;
}

}  // namespace spool
