#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

namespace spool::io {

// Remembers which process made it, without a system call on each test.
class ProcessStamp {
 public:
  ProcessStamp();

  // True in a child forked since.
  bool forked() const;

 private:
  uint64_t forks_;
};

// Keeps an object from ever being destroyed. In a forked child its threads do not exist and its
// locks may be held, so it must be left exactly as it is.
void abandon(std::shared_ptr<const void> object);

// Starts a thread that takes none of the host program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

// Unpredictable, and never zero.
uint64_t random_id();

}  // namespace spool::io
