#pragma once

#include <atomic>
#include <memory>

#include "broker/read_ahead.h"
#include "broker/router.h"
#include "io/process.h"
#include "io/worker.h"
#include "spool/store.h"

namespace spool::broker {

// The suspects that are out, across all groups. A prime suspect was being handled when the process
// died, or is on its last attempt. It is out with no other suspect, so that the one that kills the
// process does not take another along.
class SuspectsOut {
 public:
  bool admit(bool prime) const { return admits(count_, prime); }
  bool try_add(bool prime) {
    for (int count = count_; admits(count, prime);) {
      if (count_.compare_exchange_weak(count, prime ? kPrime : count + 1)) return true;
    }
    return false;
  }
  void remove(bool prime) { count_ -= prime ? kPrime : 1; }

 private:
  static constexpr int kPrime = -1;
  static bool admits(int count, bool prime) { return prime ? count == 0 : count != kPrime; }

  std::atomic<int> count_{0};
};

// What a broker's groups share. Members keep it alive, so they may outlive the broker.
struct Context {
  Context(Store opened, const Options& options)
      : store(std::make_shared<Store>(std::move(opened))),
        router(std::make_shared<Router>(store)),
        clock(options.clock != nullptr ? *options.clock : system_clock()),
        log(options.log),
        threads(options.threads) {}

  const std::shared_ptr<Store> store;
  const std::shared_ptr<Router> router;
  Clock& clock;
  const std::function<void(LogLevel, std::string_view)> log;
  const bool threads;
  const io::ProcessStamp stamp;

  // Ends leases and backoffs, and wakes members. Wake it when a group has such work sooner.
  io::Worker timekeeper;
  ReadAhead read_ahead;

  SuspectsOut suspects;
};

inline Error closed_error() {
  return {Errc::closed, "the broker is closed, or belongs to another process"};
}

}  // namespace spool::broker
