#pragma once

#include <atomic>
#include <memory>

#include "broker/router.h"
#include "io/process.h"
#include "io/worker.h"
#include "spool/store.h"

namespace spool::broker {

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

  // A message that was being handled when the process died is out. Only one is at a time, across
  // all groups, so that the one that kills the process does not take another along.
  std::atomic<bool> prime_suspect_out{false};
};

inline Error closed_error() {
  return {Errc::closed, "the broker is closed, or belongs to another process"};
}

}  // namespace spool::broker
