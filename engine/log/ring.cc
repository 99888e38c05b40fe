#include "log/ring.h"

#include <algorithm>

namespace spool::log {

void Ring::forget_for(uint64_t end) {
  const std::lock_guard lock(mutex_);
  claimed_ = end + size() / 32;  // Ahead, so that producers seldom meet readers at this mutex.
  while (!groups_.empty() && groups_.front().address + size() < claimed_) groups_.pop_front();
}

void Ring::remember(uint64_t position, uint64_t address) {
  const std::lock_guard lock(mutex_);
  if (address + size() >= claimed_) groups_.push_back({position, address});
}

size_t Ring::first_kept(std::span<const Location> locations) const {
  if (groups_.empty()) return locations.size();
  return static_cast<size_t>(
      std::ranges::lower_bound(locations, groups_.front().position, {}, &Location::position) -
      locations.begin());
}

size_t Ring::count_older(std::span<const Location> locations) const {
  const std::lock_guard lock(mutex_);
  return first_kept(locations);
}

size_t Ring::copy(std::span<const Location> locations, std::span<const char*> records,
                  std::shared_ptr<const void>& owner) const {
  const std::lock_guard lock(mutex_);
  const size_t first = first_kept(locations);
  if (first == locations.size()) return first;

  size_t total = 0;
  for (const Location& location : locations.subspan(first)) total += location.bytes;
  std::shared_ptr<char[]> copies(new char[total]);  // NOLINT(*-avoid-c-arrays): left unzeroed.
  char* out = copies.get();
  auto next = groups_.begin();
  for (size_t i = first; i < locations.size(); ++i) {
    const Location& location = locations[i];
    if (next != groups_.end() && next->position <= location.position) {
      next = std::ranges::upper_bound(next, groups_.end(), location.position, {},
                                      &Remembered::position);
    }
    const Remembered& group = *std::prev(next);
    const size_t from = (group.address + (location.position - group.position)) % size();
    // A location from a forged index may run off the end; its checksum will then fail.
    std::memcpy(out, buffer_.data() + from, std::min<size_t>(location.bytes, size() - from));
    records[i] = out;
    out += location.bytes;
  }
  owner = std::move(copies);
  return first;
}

}  // namespace spool::log
