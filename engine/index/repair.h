#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "index/block_file.h"
#include "log/directory.h"

namespace spool::index {

// Where a queue's written blocks lie.
struct Layout {
  QueueId id;
  uint64_t blocks = 0;
  std::vector<uint64_t> slots;  // The first of each extent.
};

// Finds every damaged extent, and makes them again in one pass over the log. The blocks at `wanted`
// go into `out` even if the file cannot be written.
Result<void> repair(const log::Directory& log, BlockFile& file, std::span<const Layout> layouts,
                    BlockFile::Address wanted, std::span<Block> out);

}  // namespace spool::index
