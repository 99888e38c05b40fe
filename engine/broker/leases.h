#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "broker/dispatcher.h"

namespace spool::broker {

struct Lease {
  uint64_t id = 0;  // 0 in a free slot.
  Item item;
  uint64_t position = 0;
  uint64_t member = 0;
  Instant deadline;
  uint32_t attempt = 0;
  bool suspect = false;
  bool prime_suspect = false;
};

// The deliveries that are out. An id is its slot and a count, so it is found at once and never
// comes round again.
class Leases {
 public:
  size_t size() const { return slots_.size() - free_.size(); }

  // The caller sets all but the id.
  Lease& add() {
    if (free_.empty()) {
      free_.push_back(static_cast<uint32_t>(slots_.size()));
      slots_.emplace_back();
    }
    const uint32_t slot = free_.back();
    free_.pop_back();

    slots_[slot].id = (++granted_ * kMaxInFlight) + slot;
    return slots_[slot];
  }

  Lease* find(uint64_t id) {
    const size_t slot = id % kMaxInFlight;
    return id != 0 && slot < slots_.size() && slots_[slot].id == id ? &slots_[slot] : nullptr;
  }

  void remove(Lease& lease) {
    free_.push_back(static_cast<uint32_t>(std::exchange(lease.id, 0) % kMaxInFlight));
  }

  // Oldest first.
  template <class Test>
  std::vector<Lease*> select(const Test& test) {
    std::vector<Lease*> found;
    for (Lease& lease : slots_) {
      if (lease.id != 0 && test(lease)) found.push_back(&lease);
    }
    std::ranges::sort(found, {}, &Lease::id);
    return found;
  }

 private:
  std::vector<Lease> slots_;
  std::vector<uint32_t> free_;
  uint64_t granted_ = 0;
};

}  // namespace spool::broker
