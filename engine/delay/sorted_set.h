#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "delay/run.h"

namespace spool::delay {

// An ordered set of entries whose memory does not grow with its size. Changes gather in a small
// map, which becomes a sorted run on disk when it is full; runs of like size are merged. A timer
// that ends before the map fills never touches these files. Thread-safe.
class SortedSet {
 public:
  // Entries in order, and the key to go on from if the range may hold more.
  struct Slice {
    std::vector<Entry> entries;
    std::optional<Key> rest;
  };

  // What `save` encoded, decoded and with its files open.
  struct Saved {
    Key floor;
    std::vector<Entry> fresh;
    std::vector<std::shared_ptr<const Run>> runs;
  };

  SortedSet(const RunFolder& folder, size_t max_fresh) : folder_(folder), max_fresh_(max_fresh) {}

  // A key is inserted once, and may then be erased once. Neither touches the disk.
  void insert(const Entry& entry);
  void erase(Key key) { insert({.key = key}); }

  // At most `limit` entries from `first` to `last`, perhaps fewer though there are more.
  Result<Slice> scan(Key first, Key last, size_t limit) const;

  // The lowest entries: `limit` of them, or all up to and including the first whose major is above
  // `major`, or all there are. One caller at a time.
  Result<std::vector<Entry>> front(uint64_t major, size_t limit);

  // Upkeep, one call at a time.

  size_t unwritten_bytes() const { return unwritten_bytes_; }
  Result<void> write_out();
  bool merge_due() const { return merge_due_; }
  Result<void> merge_a_little();

  // A checkpoint may hold what `save` encodes once a later `write_out` has succeeded. `save` adds
  // the ids of the runs that it names, and `runs_in_use` those that are needed now.
  void save(io::Encoder& out, std::vector<uint64_t>& run_ids) const;
  void runs_in_use(std::vector<uint64_t>& run_ids) const;
  Result<Saved> load(io::Decoder& in) const;
  void adopt(Saved saved);

 private:
  using Runs = std::vector<std::shared_ptr<const Run>>;
  struct Merge {
    uint64_t id;
    Runs inputs;
    Merger merger;
    RunWriter writer;
  };

  Runs merge_candidates() const;
  void replace(const Runs& old, std::shared_ptr<const Run> replacement);
  Result<void> continue_merge();

  const RunFolder& folder_;
  const size_t max_fresh_;
  std::atomic<size_t> unwritten_bytes_{0};
  std::atomic<bool> merge_due_{false};
  std::optional<Merge> merge_;

  mutable std::mutex mutex_;
  std::map<Key, Entry> fresh_;
  Runs runs_;

  // All below it is erased. Timers end in order, so without it each look at the front would wade
  // through every pair that a merge has yet to drop.
  Key floor_;
  Key lowest_inserted_ = kLastKey;  // Since `front` began.
};

}  // namespace spool::delay
