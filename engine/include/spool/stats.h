#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "spool/result.h"

namespace spool {

// What `Store::open` found and did.
struct RecoveryReport {
  bool created = false;

  // Why the indexes were rebuilt from the whole log; empty if the checkpoint was used.
  std::string rebuild_reason{};
  uint64_t replayed_bytes = 0;
  uint64_t replayed_messages = 0;

  // A torn tail, left by a crash and never acknowledged: where it was cut, and how much went.
  uint64_t end_position = 0;
  uint64_t discarded_bytes = 0;

  std::chrono::nanoseconds duration{};
};

struct Stats {
  std::string io{};           // "io_uring" or "pwrite".
  std::string io_fallback{};  // Why io_uring was refused, if it was.
  bool direct_io = false;

  uint64_t topics = 0;
  uint64_t queues = 0;
  uint64_t messages = 0;
  uint64_t timers = 0;
  uint64_t cursors = 0;
  uint64_t table_bytes = 0;

  uint64_t segments = 0;
  uint64_t segment_bytes = 0;        // The size of new ones.
  uint64_t log_bytes = 0;            // The position up to which the log is committed.
  uint64_t unflushed_bytes = 0;      // Accepted, and waiting for the disk.
  uint64_t checkpoint_position = 0;  // The next open replays from here.

  // Since the store was opened.
  uint64_t batches = 0;
  uint64_t flushes = 0;
  uint64_t written_bytes = 0;  // To the log: records, padding and space zeroed ahead.
  uint64_t index_repairs = 0;  // Times that damage to the index was mended from the log.

  // Set once a write has failed. Commits are refused until the store is reopened.
  std::optional<Error> failure{};
};

}  // namespace spool
