#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <stop_token>
#include <thread>

#include "spool/clock.h"

namespace spool::io {

// A thread that calls a step until it has nothing to do, then sleeps until woken. Until `start`
// there is no thread, and waking does nothing: someone else calls the step.
class Worker {
 public:
  Worker() = default;
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { stop(); }

  void start(const char* name, std::function<bool()> step);

  // For a step that returns when to call it next: `Instant::max()` for not until woken.
  void start(const char* name, Clock& clock, std::function<Instant()> step);
  void wake();

  // Lets the current step finish. Without the join, or from the step itself, the thread is left to
  // end by itself, so the step must own this object.
  enum class Join { yes, no };
  void stop(Join join = Join::yes);

 private:
  std::mutex mutex_;
  std::condition_variable woken_;
  bool pending_ = true;
  bool stopping_ = false;
  std::stop_source alarm_{std::nostopstate};  // Ends a sleep on the clock.
  std::thread thread_;
};

}  // namespace spool::io
