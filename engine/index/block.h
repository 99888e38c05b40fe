#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "log/record.h"

namespace spool::index {

struct QueueId {
  uint32_t topic = 0;
  uint32_t queue = 0;

  uint64_t packed() const { return (uint64_t{topic} << 32) | queue; }
};

inline uint16_t tag_hash(std::string_view tag) {
  return tag.empty() ? 0 : static_cast<uint16_t>(io::hash(tag));
}

// Consecutive entries of one consume queue, as they lie in memory and on disk. Block N holds the
// offsets from `N * kEntries`. Each field is a column, so that a filter scans tag hashes alone.
struct Block {
  static constexpr size_t kEntries = 32;

  uint64_t checksum;
  int64_t newest_ms;  // The highest timestamp, which need not be the last.
  std::array<uint16_t, kEntries> tag_hashes;
  std::array<uint32_t, kEntries> sizes;
  std::array<uint64_t, kEntries> positions;

  log::Location location(size_t slot) const { return {positions[slot], sizes[slot]}; }

  void set(log::Record message, uint64_t position) {
    const size_t slot = message.offset() % kEntries;
    newest_ms = std::max(newest_ms, message.timestamp_ms());
    tag_hashes[slot] = tag_hash(message.tag());
    sizes[slot] = message.size();
    positions[slot] = position;
  }
};
static_assert(sizeof(Block) == 464 && std::has_unique_object_representations_v<Block>);

}  // namespace spool::index
