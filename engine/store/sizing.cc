#include "store/sizing.h"

#include <algorithm>

#include "io/error.h"
#include "log/intake.h"

namespace spool::store {

Result<MemoryPlan> plan_memory(const Options& options) {
  constexpr size_t kMinBudget = size_t{64} << 10;
  constexpr size_t kMaxRingBytes = size_t{1} << 30;
  // The page tables of a mapped 64 MiB segment take half of this.
  constexpr size_t kBudgetPerMapping = size_t{256} << 10;
  const size_t budget = options.memory_budget;
  if (budget < kMinBudget) {
    return fail(Errc::invalid_argument, "the memory budget is ", budget, " bytes; the least is ",
                kMinBudget);
  }
  return MemoryPlan{.ring_bytes = std::min(io::round_down(budget / 2, kBlockBytes), kMaxRingBytes),
                    .index_buffer_bytes = std::min(budget / 16, size_t{64} << 20),
                    .max_mappings = std::clamp<size_t>(budget / kBudgetPerMapping, 4, 4096)};
}

Result<Limits> plan_limits(const Options& options, const MemoryPlan& memory,
                           uint64_t segment_bytes) {
  if (segment_bytes < log::kMinSegmentBytes || segment_bytes > log::kMaxSegmentBytes ||
      segment_bytes % kBlockBytes != 0) {
    return fail(Errc::invalid_argument, "the segment size is ", segment_bytes,
                " bytes; it must be a multiple of ", kBlockBytes, " from ", log::kMinSegmentBytes,
                " to ", log::kMaxSegmentBytes);
  }
  constexpr size_t kDefaultMaxBodyBytes = size_t{4} << 20;
  const size_t batch = log::Intake::max_batch_bytes(memory.ring_bytes, segment_bytes);
  // The longest tag, key, id and annotation, and the records that go with a release or a retry.
  constexpr size_t kBesideBodyBytes = size_t{6} << 10;
  const size_t body = batch - kBesideBodyBytes;
  if (options.max_body_bytes > body) {
    return fail(Errc::invalid_argument, "a body of ", *options.max_body_bytes,
                " bytes must fit in one segment (", segment_bytes,
                " bytes) and in half the memory budget (", memory.ring_bytes,
                " bytes), which hold at most ", body,
                "; raise the segment size and the memory budget");
  }
  return Limits{options.max_body_bytes.value_or(std::min(kDefaultMaxBodyBytes, body)), batch};
}

}  // namespace spool::store
