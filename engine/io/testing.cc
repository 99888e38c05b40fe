#include "spool/testing.h"

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <system_error>

namespace spool::testing {

void ManualClock::advance(std::chrono::milliseconds by) {
  const std::lock_guard lock(mutex_);
  now_ += by;
  monotonic_ += std::max(by, std::chrono::milliseconds(0));
  changed_.notify_all();
}

void ManualClock::set(Timestamp now) {
  const std::lock_guard lock(mutex_);
  now_ = now;
}

void ManualClock::await_sleepers(int count) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return sleepers_ >= count; });
}

Timestamp ManualClock::now() const {
  const std::lock_guard lock(mutex_);
  return now_;
}

Instant ManualClock::monotonic() const {
  const std::lock_guard lock(mutex_);
  return monotonic_;
}

void ManualClock::sleep_until(Instant deadline, std::stop_token wake) {
  std::unique_lock lock(mutex_);
  ++sleepers_;
  changed_.notify_all();
  changed_.wait(lock, wake, [&] { return monotonic_ >= deadline; });
  --sleepers_;
}

TempDir::TempDir() : TempDir(std::filesystem::temp_directory_path()) {}

TempDir::TempDir(const std::string& parent) : path_(parent + "/spool-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot make a directory in " + parent);
  }
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace spool::testing
