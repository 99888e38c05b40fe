#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "log/record.h"
#include "spool/disk.h"

namespace spool::delay {

// A due time or the hash of an id, and the position of the timer's record, which makes it unique.
struct Key {
  uint64_t major = 0;
  uint64_t position = 0;

  Key next() const { return {major, position + 1}; }
  friend auto operator<=>(const Key&, const Key&) = default;
};
inline constexpr Key kLastKey{UINT64_MAX, UINT64_MAX};

struct Entry {
  Key key;
  uint32_t bytes = 0;  // Of the record. 0 in an entry that erases its twin in another run.
  uint32_t topic = 0;

  bool erases() const { return bytes == 0; }
  log::Location location() const { return {key.position, bytes}; }
};

// Where a store's runs are kept.
struct RunFolder {
  Disk& disk;
  std::string path;
  uint64_t store_id = 0;

  std::string file(uint64_t run_id) const;
};

// Sorted entries that never change, in memory or in a file of their own. Thread-safe.
class Run {
 public:
  struct Page {
    static constexpr size_t kEntries = 170;

    uint64_t checksum;
    uint64_t count;
    std::array<Entry, kEntries> entries;
  };
  static_assert(sizeof(Page) == kBlockBytes);

  struct Summary {
    uint64_t id = 0;
    uint64_t entries = 0;
    uint64_t erasures = 0;

    uint64_t pages() const { return (entries + Page::kEntries - 1) / Page::kEntries; }
  };

  Run(uint64_t id, std::vector<Entry> entries);
  Run(Summary summary, std::unique_ptr<File> file) : summary_(summary), file_(std::move(file)) {}
  static Result<std::shared_ptr<const Run>> open(const RunFolder& folder, Summary summary);

  const Summary& summary() const { return summary_; }
  bool in_memory() const { return file_ == nullptr; }
  std::span<const Entry> memory() const { return memory_; }

  // Steps through a run from the first entry at or after a key.
  class Cursor {
   public:
    static Result<Cursor> at(std::shared_ptr<const Run> run, Key from);
    const Entry* get() const { return rest_.empty() ? nullptr : rest_.data(); }
    Result<void> advance();

   private:
    Result<void> load_next();

    std::shared_ptr<const Run> run_;
    std::unique_ptr<Page> page_;
    uint64_t next_page_ = 0;
    std::span<const Entry> rest_;
  };

 private:
  Result<void> read(uint64_t number, Page& page) const;
  Result<uint64_t> page_for(Key key, Page& scratch) const;

  Summary summary_;
  std::vector<Entry> memory_;
  std::unique_ptr<File> file_;

  // Each page's first key, learnt as searches pass by, so that opening reads nothing.
  mutable std::mutex mutex_;
  mutable std::vector<Key> first_keys_;
};

// The entries of several runs in order, without those that meet the entry that erases them.
class Merger {
 public:
  static Result<Merger> over(std::span<const std::shared_ptr<const Run>> runs, Key from);

  // Nothing once the next key would be above `last`.
  Result<std::optional<Entry>> next(Key last = kLastKey);

 private:
  std::vector<Run::Cursor> cursors_;
};

class RunWriter {
 public:
  static Result<RunWriter> create(const RunFolder& folder, uint64_t id);

  // In order.
  Result<void> add(const Entry& entry);

  // The file and its name are durable on return.
  Result<std::shared_ptr<const Run>> finish(const RunFolder& folder) &&;

 private:
  Result<void> write_pages();

  Run::Summary summary_;
  std::unique_ptr<File> file_;
  std::vector<Run::Page> pages_;
  uint64_t written_pages_ = 0;
};

}  // namespace spool::delay
