#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "io/worker.h"
#include "log/witness.h"
#include "store/ledger.h"

namespace spool::store {

// Keeps the derived files: writes out full index blocks and runs of timers, merges those, and
// saves the ledger so that an open need replay only what follows. None of it is needed for a
// commit, so a failure is reported and the work tried again later.
class Checkpointer {
 public:
  struct Loaded {
    log::Bookmark from{};        // Where replay starts.
    uint64_t known_durable = 0;  // Even a checkpoint that cannot be used shows this much.
    std::string rebuild_reason{};
  };

  Checkpointer(Ledger& ledger, const log::Directory& log, std::string path, size_t buffer_bytes,
               std::function<void(const std::string&)> warn)
      : ledger_(ledger),
        log_(log),
        path_(std::move(path)),
        buffer_bytes_(buffer_bytes),
        warn_(std::move(warn)) {}

  // Restores the ledger from the checkpoint, if there is one that can be used.
  Result<Loaded> load(const log::Witness& witness);

  void set_interval(uint64_t bytes) { interval_bytes_ = bytes; }
  void start();

  // Call after each group is applied.
  void notice();
  bool step();

  // Writes out the index once it has filled this many buffers, which bounds its memory when `step`
  // falls behind or keeps failing.
  Result<void> spill(size_t buffers);

  Result<void> save();

  // Saves, if asked to and if that would spare the next open some work. Nothing is written after.
  void close(bool save_first);

  uint64_t position() const { return position_; }

 private:
  bool index_due() const { return ledger_.unwritten_bytes() >= buffer_bytes_; }
  bool merge_due() const { return ledger_.schedule().merge_due(); }
  bool save_due() const;

  Ledger& ledger_;
  const log::Directory& log_;
  const std::string path_;
  const size_t buffer_bytes_;
  const std::function<void(const std::string&)> warn_;
  uint64_t interval_bytes_ = 0;

  std::mutex saving_;
  bool closed_ = false;
  std::atomic<uint64_t> position_{0};
  std::atomic<uint64_t> attempted_position_{0};
  std::atomic<uint64_t> file_bytes_{0};
  std::atomic<bool> failing_{false};
  io::Worker worker_;
};

}  // namespace spool::store
