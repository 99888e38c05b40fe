#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "spool/batch.h"

namespace spool::store {

// One cursor's acknowledged offsets. Its size follows the number of gaps, not of offsets.
struct Acked {
  uint64_t floor = 0;
  std::map<uint64_t, uint64_t> above{};  // Begin to end. None touches another, or the floor.

  void add(OffsetRange range) {
    if (range.end <= std::max(floor, range.begin)) return;
    auto next = above.upper_bound(range.begin);
    if (next != above.begin() && std::prev(next)->second >= range.begin) --next;
    for (; next != above.end() && next->first <= range.end; next = above.erase(next)) {
      range = {std::min(range.begin, next->first), std::max(range.end, next->second)};
    }
    if (range.begin <= floor) {
      floor = range.end;
    } else {
      above.emplace_hint(next, range.begin, range.end);
    }
  }
};

}  // namespace spool::store
