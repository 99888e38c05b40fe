#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include "index/consume_queues.h"
#include "log/mark.h"
#include "spool/stats.h"
#include "store/state.h"

namespace spool::store {

// What is committed: the state and the consume queues, which move together one group at a time,
// and the readers who wait for them to move. Thread-safe.
class Ledger {
 public:
  struct QueueEnd {
    index::QueueId id;
    uint64_t offset = 0;
  };
  struct Saved {
    uint64_t position = 0;

    std::string bytes;
  };

  Ledger(const log::Directory& log, const std::string& index_directory)
      : log_(log), queues_(log, index_directory) {}

  // The one way in, for live commits and replay alike. It fails only for records that no sequencer
  // wrote, and the ledger is then of no further use.
  Result<void> apply(const log::GroupView& group);

  // Returns `look(state)`, which must be brief.
  template <class Look>
  auto inspect(const Look& look) const {
    const std::lock_guard lock(mutex_);
    return look(state_);
  }

  Result<QueueEnd> end_of(const Queue& queue) const;

  // Waits until some of the queues have grown past the given offsets, and says which.
  Result<std::vector<size_t>> wait(std::span<const QueueEnd> queues, Clock& clock, Instant deadline,
                                   const std::stop_token& stop);

  // Ends all waits, now and later.
  void close();

  index::ConsumeQueues& queues() { return queues_; }
  uint64_t position() const { return position_; }
  void fill(Stats& stats) const;

  // The payload of a checkpoint.
  Saved save() const;

  // For a new ledger only; on failure it stays empty.
  Result<void> restore(const log::Bookmark& bookmark, io::Decoder& in);
  static std::optional<log::Bookmark> read_bookmark(io::Decoder& in);

  // Where the last record lies that was applied since the open, or 0.
  uint64_t last_record() const;
  uint64_t applied_messages() const;

 private:
  using Alarms = std::vector<std::stop_source>;
  void raise(uint64_t queue, Alarms& raised);
  void raise_all(Alarms& raised);
  Result<std::vector<size_t>> grown(std::span<const QueueEnd> queues) const;

  const log::Directory& log_;
  index::ConsumeQueues queues_;

  mutable std::mutex mutex_;  // Taken before the consume queues' own.
  State state_;
  std::atomic<uint64_t> position_{0};
  uint64_t last_group_ = 0;
  uint64_t last_record_ = 0;
  uint64_t batches_ = 0;
  uint64_t messages_ = 0;
  std::unordered_map<uint64_t, Alarms> alarms_;  // By packed queue id.
  bool closed_ = false;
};

}  // namespace spool::store
