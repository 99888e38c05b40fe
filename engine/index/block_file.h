#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "index/block.h"
#include "spool/disk.h"

namespace spool::index {

// The file that all consume queues share: a header, then an array of checksummed blocks.
// Thread-safe.
class BlockFile {
 public:
  // Which blocks, and the slot in the file's array that the first of them has.
  struct Address {
    QueueId queue;
    uint64_t block = 0;
    uint64_t slot = 0;
  };

  // A new file of a new generation. Nothing touches the disk until the first write or flush, so a
  // store can be opened and read while the disk is full.
  BlockFile(Disk& disk, std::string directory, uint64_t store_id);

  // Takes up the existing file instead, if it is of this generation and has this many slots.
  Result<void> adopt(uint64_t generation, uint64_t slots);

  uint64_t generation() const { return generation_; }

  // Sets the blocks' checksums, and writes them.
  Result<void> write(Address address, std::span<Block> blocks);

  // Fails unless all were read and are intact.
  Result<void> read(Address address, std::span<Block> blocks) const;

  Result<void> flush();
  void close();

 private:
  std::string path() const { return directory_ + "/queues"; }
  Result<std::shared_ptr<File>> writable();
  uint64_t checksum(const Block& block, QueueId queue, uint64_t number) const;

  Disk& disk_;
  const std::string directory_;
  const uint64_t store_id_;
  uint64_t generation_;

  mutable std::mutex mutex_;
  std::shared_ptr<File> file_;
  bool closed_ = false;
};

}  // namespace spool::index
