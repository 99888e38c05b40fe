#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "delay/sorted_set.h"

namespace spool::delay {

// The committed timers that have been neither released nor cancelled, by due time and by id. It
// says what is due and commits nothing. Thread-safe.
class Schedule {
 public:
  struct Saved {
    SortedSet::Saved by_due;
    SortedSet::Saved by_id;
  };

  Schedule(RunFolder folder, size_t buffer_bytes);

  void add(log::Record timer, uint64_t position);
  void end(const log::Change& release_or_cancel);

  // The earliest due time added since the last call, or `UINT64_MAX`.
  uint64_t take_earliest_added() { return earliest_added_.exchange(UINT64_MAX); }

  // By due time, as for `SortedSet`.
  Result<std::vector<Entry>> front(uint64_t until_ms, size_t limit) {
    return watched(by_due_.front(until_ms, limit));
  }
  Result<SortedSet::Slice> scan(Key first, Key last, size_t limit) const {
    return watched(by_due_.scan(first, last, limit));
  }

  // A run could not be read, so the next open must rebuild them from the log.
  bool damaged() const { return damaged_; }

  // The topic's timers that may have this id; their records say which do.
  Result<std::vector<Entry>> with_id(uint32_t topic, std::string_view id) const;

  size_t unwritten_bytes() const { return by_due_.unwritten_bytes() + by_id_.unwritten_bytes(); }
  Result<void> write_out();
  bool merge_due() const { return by_due_.merge_due() || by_id_.merge_due(); }
  Result<void> merge_a_little();

  // As for `SortedSet`. Once the checkpoint is durable, `sweep` deletes the runs that neither it
  // nor the present needs.
  std::vector<uint64_t> save(io::Encoder& out) const;
  void sweep(std::vector<uint64_t> saved_run_ids);
  Result<Saved> load(io::Decoder& in) const;
  void adopt(Saved saved);

  // Nothing is written after this.
  void close();

 private:
  uint64_t id_hash(uint32_t topic, std::string_view id) const;

  template <class T>
  Result<T> watched(Result<T> result) const {
    if (!result && result.error().code == Errc::corrupt) {
      damaged_ = true;
      result.error().message += "; reopening the store rebuilds it";
    }
    return result;
  }

  const RunFolder folder_;
  SortedSet by_due_;
  SortedSet by_id_;
  std::atomic<uint64_t> earliest_added_{UINT64_MAX};

  mutable std::atomic<bool> damaged_{false};

  std::mutex upkeep_;
  bool closed_ = false;
};

}  // namespace spool::delay
