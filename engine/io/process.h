#pragma once

#include <cstdint>
#include <functional>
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

// Starts a thread that takes none of the host program's signals.
std::thread start_thread(const char* name, std::function<void()> body);

// Unpredictable, and never zero.
uint64_t random_id();

}  // namespace spool::io
