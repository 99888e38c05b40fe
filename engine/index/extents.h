// A queue's blocks lie in extents of 1, 2, 4, ... blocks, and from the twelfth on of 2,048.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace spool::index {

inline constexpr size_t kDoublings = 11;
inline constexpr uint64_t kMaxExtentBlocks = uint64_t{1} << kDoublings;

constexpr size_t extent_of(uint64_t block) {
  if (block + 1 < kMaxExtentBlocks) return static_cast<size_t>(std::bit_width(block + 1)) - 1;
  return kDoublings - 1 + ((block + 1) / kMaxExtentBlocks);
}

constexpr uint64_t first_block_of(size_t extent) {
  if (extent <= kDoublings) return (uint64_t{1} << extent) - 1;
  return ((extent - kDoublings + 1) * kMaxExtentBlocks) - 1;
}

}  // namespace spool::index
