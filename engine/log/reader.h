#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "log/directory.h"
#include "log/record.h"
#include "log/ring.h"

namespace spool::log {

// Verified records, and what keeps their bytes alive.
struct Fetched {
  // One for each location, up to the first that could not be read; `error` says why not.
  std::vector<const char*> records;
  std::optional<Error> error;
  std::vector<std::shared_ptr<const void>> owners;
  bool cold = false;  // Some had to come from the disk.
};

// Reads durable records by location: from the ring if they are still there, else through a
// read-only mapping. Thread-safe.
class Reader {
 public:
  Reader(const Directory& directory, const Ring& ring, size_t max_mappings)
      : directory_(directory), ring_(ring), max_mappings_(max_mappings) {}

  // `locations` ascend. Each is one record or a run of them, all in one group.
  Fetched fetch(std::span<const Location> locations);

  // The same without verifying, to see what a position might hold. `from_file` is slower, but
  // cannot show a mapping's stale bytes.
  Fetched peek(Location location, bool from_file);

  // Starts reading the first of `locations` from the disk, up to about `max_bytes`.
  void prefetch(std::span<const Location> locations, uint64_t max_bytes);

  // Drops the mappings that no reader holds.
  void unmap_all();

 private:
  struct Mapped {
    uint64_t base;
    std::shared_ptr<const Mapping> mapping;
  };
  // Locations close enough together in one segment to be read as one.
  struct Run {
    size_t first;
    size_t count;
    ByteRange range;
    Mapped segment;  // Without a mapping if the run cannot be read through one.
  };

  Fetched gather(std::span<const Location> locations);
  std::vector<Run> plan(std::span<const Location> locations, uint64_t max_bytes);
  std::shared_ptr<const Mapping> mapping(uint64_t base);
  Result<const char*> read_copy(Location location, Fetched& into) const;

  const Directory& directory_;
  const Ring& ring_;
  const size_t max_mappings_;

  std::mutex mutex_;
  std::list<Mapped> recent_;  // Most recently used first.
  std::unordered_map<uint64_t, std::list<Mapped>::iterator> by_base_;
};

}  // namespace spool::log
