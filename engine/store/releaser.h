#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "io/worker.h"
#include "store/completions.h"
#include "store/resolver.h"

namespace spool::store {

// Moves timers into their queues as they fall due. One batch appends the message and marks the
// timer spent, so it happens exactly once; if the batch fails, the same timers are tried again.
// Thread-safe.
class Releaser {
 public:
  Releaser(Ledger& ledger, Resolver& resolver, log::Reader& reader, Completions& completions,
           Clock& clock, size_t max_batch_bytes);

  void start();
  void stop() { worker_.stop(); }

  // Call after each group is applied.
  void notice();

  // Releases one batch, and returns when to step next.
  Instant step();

  Result<void> release_due() { return release_until(now_ms()); }

  // Releases what was due at the open, unless that is done. If it cannot be, reads go on.
  void catch_up();

 private:
  class Release;

  uint64_t now_ms() const;
  Result<void> release_until(uint64_t until_ms);

  // Returns the due time of the next timer, or 0 if there may be more to do at once.
  Result<uint64_t> release_some(uint64_t until_ms);
  void set_aside(uint64_t position, const Error& why);
  void prefetch(uint64_t now);

  Ledger& ledger_;
  Resolver& resolver_;
  log::Reader& reader_;
  Completions& completions_;
  Clock& clock_;
  const size_t max_batch_bytes_;
  const uint64_t opened_ms_;
  std::atomic<bool> caught_up_{false};
  std::atomic<uint64_t> planned_ms_{UINT64_MAX};  // A timer due before this must wake the thread.

  std::mutex releasing_;
  std::unordered_set<uint64_t>
      set_aside_;  // Timers that this run cannot release. They stay pending.
  delay::Key prefetched_;
  bool failing_ = false;
  io::Worker worker_;
};

}  // namespace spool::store
