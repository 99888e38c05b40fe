#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>
#include <unordered_map>
#include <vector>

#include "delay/schedule.h"
#include "index/consume_queues.h"
#include "log/mark.h"
#include "spool/stats.h"
#include "store/home.h"
#include "store/recent_ids.h"
#include "store/state.h"

namespace spool::store {

// What is committed: the state, the consume queues, the schedule and the recent ids, which move
// together one group at a time; and the readers who wait for them to move. Thread-safe.
class Ledger {
 public:
  struct QueueEnd {
    index::QueueId id;
    uint64_t offset = 0;
  };
  struct Saved {
    uint64_t position = 0;
    std::string bytes;
    std::vector<uint64_t> run_ids;
  };

  Ledger(const log::Directory& log, const Home& home, size_t buffer_bytes)
      : log_(log),
        queues_(log, home.index_path()),
        schedule_({log.disk(), home.delay_path(), log.store_id()}, buffer_bytes),
        ids_(log.store_id()) {}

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
  delay::Schedule& schedule() { return schedule_; }

  // Where the message with this id went, if the topic remembers it.
  std::optional<Placement> find_id(uint32_t topic, std::string_view id, Timestamp now) const;

  // From the first take, topics that change are noted. `changes_began` says, once, that
  // there are some to take.
  std::vector<std::string> take_changed_topics();
  bool changes_began() { return changes_began_.exchange(false); }

  // What the derived files lack, and writing it.
  size_t unwritten_bytes() const { return queues_.unwritten_bytes() + schedule_.unwritten_bytes(); }
  Result<void> write_out();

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
  struct Applying;
  bool apply_message(Applying& group, log::Record record, uint64_t position);
  bool apply_change(Applying& group, const log::Change& change, uint64_t position);
  void note_changed(const TopicState& topic);
  void raise(uint64_t queue, Alarms& raised);
  void raise_all(Alarms& raised);
  Result<std::vector<size_t>> grown(std::span<const QueueEnd> queues) const;

  const log::Directory& log_;
  index::ConsumeQueues queues_;
  delay::Schedule schedule_;
  std::atomic<bool> changes_began_{false};

  mutable std::mutex mutex_;  // Taken before the consume queues' own.
  State state_;
  RecentIds ids_;
  std::optional<std::unordered_map<uint32_t, std::string>> changed_;
  std::atomic<uint64_t> position_{0};
  uint64_t last_group_ = 0;
  uint64_t last_record_ = 0;
  uint64_t batches_ = 0;
  uint64_t messages_ = 0;
  std::unordered_map<uint64_t, Alarms> alarms_;  // By packed queue id.
  bool closed_ = false;
};

}  // namespace spool::store
