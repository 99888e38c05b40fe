#pragma once

#include <cstdint>
#include <optional>

#include "io/buffer.h"
#include "log/directory.h"
#include "log/mark.h"

namespace spool::log {

// Reads groups in order, from the files, and verifies every record.
class Scanner {
 public:
  // `position` is that of a group or a segment. If `epoch` is known, the first group must follow
  // it.
  Scanner(const Directory& directory, uint64_t position, std::optional<uint64_t> epoch)
      : directory_(directory), position_(position), epoch_(epoch) {}

  // The next group, valid until the next call; or nothing, where no whole group follows. That may
  // be the end of the log, a torn write or damage. A failed read is an error and none of those.
  Result<std::optional<GroupView>> next();

  // Where the next group should start.
  uint64_t position() const { return position_; }

  // After `next` found nothing: the first byte that was not as it should be.
  uint64_t stopped_at() const { return stopped_at_; }

 private:
  Result<bool> enter_segment();
  Result<std::string_view> window(size_t bytes);

  const Directory& directory_;
  uint64_t position_;
  std::optional<uint64_t> epoch_;
  uint64_t stopped_at_ = 0;

  Segment segment_;
  uint64_t limit_ = 0;  // No group of this segment ends past here.

  io::Buffer buffer_;
  uint64_t buffered_begin_ = 0;
  uint64_t buffered_end_ = 0;
  size_t read_bytes_ = size_t{32} << 10;  // Doubles, so that a short replay reads little.
};

}  // namespace spool::log
