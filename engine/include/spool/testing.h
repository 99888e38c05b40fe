// For tests of programs that use Spool.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <string>

#include "spool/clock.h"

namespace spool::testing {

// A clock that moves only when told to. Safe to call from any thread.
class ManualClock final : public Clock {
 public:
  static constexpr Timestamp kDefaultStart =
      std::chrono::sys_days(std::chrono::year(2030) / std::chrono::January / 1);

  explicit ManualClock(Timestamp start = kDefaultStart) : now_(start) {}

  // Lets time pass, and ends the waits that run out.
  void advance(std::chrono::milliseconds by);

  // Steps the wall clock alone, as an administrator would.
  void set(Timestamp now);

  // Blocks until this many threads are in `sleep_until`, so that a test knows they are waiting.
  void await_sleepers(int count);

  Timestamp now() const override;
  Instant monotonic() const override;
  void sleep_until(Instant deadline, std::stop_token wake) override;

 private:
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  Timestamp now_;
  Instant monotonic_;
  int sleepers_ = 0;
};

// A new directory that is deleted, with all it holds, on destruction.
class TempDir {
 public:
  // In the system's temporary directory, or in `parent`. Throws `std::system_error` on failure.
  TempDir();
  explicit TempDir(const std::string& parent);
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace spool::testing
