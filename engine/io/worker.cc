#include "io/worker.h"

#include <utility>

#include "io/process.h"

namespace spool::io {

void Worker::start(const char* name, std::function<bool()> step) {
  start(name, system_clock(),
        [step = std::move(step)] { return step() ? Instant::min() : Instant::max(); });
}

void Worker::start(const char* name, Clock& clock, std::function<Instant()> step) {
  const std::lock_guard starting(mutex_);  // The step may stop it, which looks at `thread_`.
  thread_ = start_thread(name, [this, &clock, step = std::move(step)] {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      pending_ = false;
      lock.unlock();
      const Instant next = step();
      lock.lock();
      if (next == Instant::max()) {
        woken_.wait(lock, [this] { return pending_; });
      } else if (next != Instant::min() && !pending_) {
        alarm_ = std::stop_source();
        const std::stop_token token = alarm_.get_token();
        lock.unlock();
        clock.sleep_until(next, token);
        lock.lock();
      }
    }
  });
}

void Worker::wake() {
  std::unique_lock lock(mutex_);
  if (std::exchange(pending_, true)) return;
  std::stop_source alarm = alarm_;
  lock.unlock();
  alarm.request_stop();
  woken_.notify_one();
}

void Worker::stop(Join join) {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake();
  if (!thread_.joinable()) return;
  if (join == Join::yes && thread_.get_id() != std::this_thread::get_id()) {
    thread_.join();
  } else {
    thread_.detach();
  }
}

}  // namespace spool::io
