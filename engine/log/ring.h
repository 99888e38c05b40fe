#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "io/buffer.h"
#include "log/record.h"

namespace spool::log {

// The memory that groups are built in and written from. A group stays readable here until its
// space is needed again, which spares readers at the tail a trip to the disk.
//
// Ring addresses only grow; the byte at an address is shared with those a whole lap away.
class Ring {
 public:
  explicit Ring(size_t bytes) : buffer_(bytes) {}

  size_t size() const { return buffer_.size(); }
  char* at(uint64_t address) const { return buffer_.data() + address % size(); }

  void populate() const { buffer_.populate(); }

  // Call before writing below `end`. One thread at a time.
  void claim(uint64_t end) {
    if (end > claimed_) forget_for(end);
  }

  // Makes a durable group readable. In log order.
  void remember(uint64_t position, uint64_t address);

  // How many of `locations`, which ascend, are from before what is still here.
  size_t count_older(std::span<const Location> locations) const;

  // Copies out the records that are still here, which are the last of `locations`, and points the
  // matching entries of `records` at the copies. Returns how many it did not copy.
  size_t copy(std::span<const Location> locations, std::span<const char*> records,
              std::shared_ptr<const void>& owner) const;

 private:
  struct Remembered {
    uint64_t position;
    uint64_t address;
  };
  void forget_for(uint64_t end);
  size_t first_kept(std::span<const Location> locations) const;

  io::Buffer buffer_;
  mutable std::mutex mutex_;
  uint64_t claimed_ = 0;  // Written under the mutex, by the claiming thread.
  std::deque<Remembered> groups_;
};

}  // namespace spool::log
