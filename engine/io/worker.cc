#include "io/worker.h"

#include "io/process.h"

namespace spool::io {

void Worker::start(const char* name, std::function<bool()> step) {
  thread_ = start_thread(name, [this, step = std::move(step)] {
    std::unique_lock lock(mutex_);
    while (true) {
      woken_.wait(lock, [this] { return pending_ || stopping_; });
      if (stopping_) return;
      pending_ = false;
      lock.unlock();
      const bool progressed = step();
      lock.lock();
      pending_ = pending_ || progressed;
    }
  });
}

void Worker::wake() {
  {
    const std::lock_guard lock(mutex_);
    pending_ = true;
  }
  woken_.notify_one();
}

void Worker::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  woken_.notify_one();
  if (thread_.joinable()) thread_.join();
}

}  // namespace spool::io
