#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "io/error.h"

namespace spool::broker {

// A set of hashes, none of them 0, in one flat array: every keyed message enters and leaves it, and
// a node for each would be the largest part of its cost.
class HeldKeys {
 public:
  bool empty() const { return count_ == 0; }

  // False if it was there.
  bool insert(uint64_t key) {
    if (4 * count_ >= slots_.size()) grow();
    uint64_t& slot = slots_[find(key)];
    if (slot == key) return false;
    slot = key;
    ++count_;
    return true;
  }

  // Moves later keys back over the gap, so that no search has to step over a dead slot.
  void erase(uint64_t key) {
    size_t gap = find(key);
    SPOOL_ASSERT(slots_[gap] == key);
    for (size_t at = wrap(gap + 1); slots_[at] != 0; at = wrap(at + 1)) {
      if (wrap(at - home(slots_[at])) < wrap(at - gap)) continue;
      slots_[gap] = slots_[at];
      gap = at;
    }
    slots_[gap] = 0;
    --count_;
  }

 private:
  size_t wrap(size_t index) const { return index & (slots_.size() - 1); }
  size_t home(uint64_t key) const { return wrap(key >> 32); }

  size_t find(uint64_t key) const {
    size_t at = home(key);
    while (slots_[at] != 0 && slots_[at] != key) at = wrap(at + 1);
    return at;
  }

  void grow() {
    for (const uint64_t key : std::exchange(slots_, std::vector<uint64_t>(2 * slots_.size()))) {
      if (key != 0) slots_[find(key)] = key;
    }
  }

  std::vector<uint64_t> slots_ = std::vector<uint64_t>(16);
  size_t count_ = 0;
};

}  // namespace spool::broker
