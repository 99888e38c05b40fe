#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "io/buffer.h"
#include "spool/disk.h"

namespace spool::log {

// The file that gives a store its identity and says how far its log is known to be durable. Marks
// say that too, but not for the last group, nor if whole segments are lost. Its two slots are
// written in turn, so a torn write leaves the one before.
class Witness {
 public:
  static constexpr std::string_view kName = "witness";

  static Result<void> create(Disk& disk, const std::string& log_path);

  // Waits until the last owner's writes have landed.
  static Result<Witness> open(Disk& disk, const std::string& log_path, bool direct);

  uint64_t store_id() const { return store_id_; }
  uint64_t durable() const { return claim_.durable; }  // 0 until there is a segment.
  uint64_t newest_segment() const { return claim_.newest_segment; }

  // The write that records a new claim. It must finish before the next is asked for.
  WriteQueue::Request advance(uint64_t newest_segment, uint64_t durable);

 private:
  struct Claim {
    uint64_t sequence = 0;  // Its lowest bit is the slot.
    uint64_t newest_segment = 0;
    uint64_t durable = 0;
  };
  static std::string encode(uint64_t store_id, const Claim& claim);

  std::unique_ptr<File> file_;
  io::Buffer slots_{2 * kBlockBytes};
  uint64_t store_id_ = 0;
  Claim claim_;
};

}  // namespace spool::log
