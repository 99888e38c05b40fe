// A group is what one write carries: a mark, whole batches of records, and zeros up to a block.
// Recovery keeps a group whole or not at all, so it always cuts the log between two blocks.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "io/bytes.h"
#include "spool/disk.h"

namespace spool::log {

//  0 u64 checksum | 8 "MARK" | 12 u32 record bytes | 16 u64 epoch | 24 u64 previous epoch
// 32 u64 durable position
struct Mark {
  static constexpr size_t kBytes = 40;

  uint32_t record_bytes = 0;
  uint64_t epoch = 0;           // Drawn at random by each open.
  uint64_t previous_epoch = 0;  // That of the group before, or 0.
  uint64_t durable = 0;         // The log was flushed up to here when this group left.

  // A mark's checksum leaves the epoch out of its seed, so that it can be verified past damage.
  void encode(char* out, uint64_t store_id, uint64_t position) const;
  static std::optional<Mark> decode(std::string_view bytes, uint64_t store_id, uint64_t position);
};

// The space that a group with this many bytes of records takes.
constexpr uint64_t group_bytes(uint64_t record_bytes) {
  return io::round_up(Mark::kBytes + record_bytes, kBlockBytes);
}

// A whole, durable group.
struct GroupView {
  uint64_t position = 0;
  uint64_t epoch = 0;
  std::string_view records;

  uint64_t records_position() const { return position + Mark::kBytes; }
  uint64_t end() const { return position + group_bytes(records.size()); }
};

}  // namespace spool::log
