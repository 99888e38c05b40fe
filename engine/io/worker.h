#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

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
  void wake();

  // Lets the current step finish. Not to be called from the step.
  void stop();

 private:
  std::mutex mutex_;
  std::condition_variable woken_;
  bool pending_ = true;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace spool::io
