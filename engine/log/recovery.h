// Finds where the log ends. With D the highest position that the witness, the checkpoint or any
// mark says was durable, and P the end of the unbroken run of whole groups:
//
//   P >= D, only zeros after P   a clean end
//   P >= D, anything else        a torn tail, never acknowledged: erase it and report it
//   P <  D                       corruption: name the file and offset, and change nothing
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "log/directory.h"
#include "log/mark.h"
#include "log/witness.h"

namespace spool::log {

// Where writing resumes. Everything before it is durable, and nothing lies after it.
struct Tail {
  uint64_t position = 0;
  uint64_t epoch = 0;
  std::optional<Segment> segment{};         // Locked. A new store has none.
  std::optional<uint64_t> segment_bytes{};  // The size it was made with.
  uint64_t discarded_bytes = 0;
};

// Lists the segments, waits for a killed writer's last writes, and makes all that can be read
// durable. Call it first.
Result<void> settle(Directory& directory, const Witness& witness);

// Fails unless the log still holds what a checkpoint saw.
Result<void> confirm(const Directory& directory, const Witness& witness, const Bookmark& bookmark);

// Passes each group after `from` to `apply`, then deals with the tail.
Result<Tail> recover(Directory& directory, const Bookmark& from, uint64_t known_durable,
                     const std::function<Result<void>(const GroupView&)>& apply);

}  // namespace spool::log
