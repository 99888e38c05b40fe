// Turns the few options into the sizes of everything.
#pragma once

#include <cstddef>
#include <cstdint>

#include "spool/options.h"
#include "spool/result.h"

namespace spool::store {

inline constexpr uint64_t kDefaultSegmentBytes = uint64_t{64} << 20;

struct MemoryPlan {
  size_t ring_bytes = 0;
  size_t index_buffer_bytes = 0;
  size_t max_mappings = 0;
};

Result<MemoryPlan> plan_memory(const Options& options);
Result<Limits> plan_limits(const Options& options, const MemoryPlan& memory,
                           uint64_t segment_bytes);

}  // namespace spool::store
