#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "index/block.h"
#include "index/block_file.h"
#include "log/directory.h"

namespace spool::index {

// For every queue, a dense array from offset to log position, size and tag hash. Thread-safe.
//
// Full blocks go to a shared file, once, into extents that start at one block and double. A queue's
// last, partial block lives in memory and in the checkpoint. So nothing that a checkpoint vouches
// for is ever rewritten, and a queue of a few messages costs no space in the file.
class ConsumeQueues {
  struct Queue;
  using Topic = std::vector<std::shared_ptr<Queue>>;  // Null until the queue has a message.

 public:
  ConsumeQueues(const log::Directory& log, const std::string& directory);

  // Holds off readers while it adds one group's entries.
  class Appender {
   public:
    explicit Appender(ConsumeQueues& queues) : queues_(queues), lock_(queues.mutex_) {}

    // The message must have the queue's next offset.
    void append(log::Record message, uint64_t position);
    void drop_topic(uint32_t topic);

   private:
    ConsumeQueues& queues_;
    std::lock_guard<std::mutex> lock_;
    uint32_t topic_id_ = 0;
    Topic* topic_ = nullptr;
  };

  // Copies blocks from number `first` on into `out`, and returns the part it filled: at least one,
  // unless the queue has no such block. A damaged block is made again from the log.
  Result<std::span<Block>> load(QueueId id, uint64_t first, std::span<Block> out);

  // An offset at most one block before the first message stored at or after `time_ms`. If there
  // is no such message, an offset in the last block or the queue's end.
  Result<uint64_t> offset_near(QueueId id, int64_t time_ms);

  // Full blocks that are only in memory.
  size_t unwritten_bytes() const { return unwritten_blocks_ * sizeof(Block); }
  Result<void> write_out();

  // A checkpoint holds what `save` encodes, and may be stored once a later `flush` has succeeded.
  void save(io::Encoder& out) const;
  Result<void> flush();

  // For a new object only; on failure it stays empty. It must be told of every queue that had
  // messages at the save.
  struct Length {
    QueueId id;
    uint64_t count = 0;
  };
  Result<void> restore(io::Decoder& in, std::vector<Length> lengths);

  // How often the file's damaged parts have been made again.
  uint64_t repairs() const { return repairs_; }
  void close() { file_.close(); }

 private:
  struct Extent {
    uint64_t slot = 0;
    int64_t newest_ms = 0;
  };
  struct Queue {
    QueueId id;
    uint64_t count = 0;
    uint64_t written_blocks = 0;
    bool dirty = false;
    std::vector<Extent> extents;
    std::vector<std::unique_ptr<Block>> blocks;  // Those after the written ones.

    uint64_t full_blocks() const { return count / Block::kEntries; }
  };

  Queue* find(QueueId id) const;
  void block_filled(const std::shared_ptr<Queue>& queue);
  Result<void> write_queue(Queue& queue, std::vector<Block>& scratch);
  Result<void> repair(BlockFile::Address wanted, std::span<Block> out);

  const log::Directory& log_;
  BlockFile file_;
  std::mutex writing_;  // Either is taken before `mutex_`.
  std::mutex repairing_;
  std::atomic<size_t> unwritten_blocks_{0};
  std::atomic<uint64_t> repairs_{0};

  mutable std::mutex mutex_;
  std::map<uint32_t, Topic> topics_;
  std::vector<std::shared_ptr<Queue>> dirty_;
  uint64_t allocated_slots_ = 0;
  uint64_t filled_slots_ = 0;  // Past the last that holds, or is about to hold, a block.
};

}  // namespace spool::index
