#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "spool/batch.h"
#include "spool/message.h"
#include "spool/options.h"
#include "spool/page.h"
#include "spool/result.h"
#include "spool/stats.h"
#include "spool/ticket.h"

namespace spool {
namespace store {
class Core;
}  // namespace store

struct TopicOptions {
  uint32_t queues = kDefaultQueues;
};

// A topic as it was when asked for.
struct Topic {
  std::string name{};
  std::vector<OffsetRange> queues{};  // The offsets that each queue holds.
  uint64_t timers = 0;                // Delayed messages that have yet to join one.

  Queue queue(uint32_t index) const { return {name, index}; }
};

// A cursor as it was when asked for.
struct CursorState {
  Cursor cursor{};
  uint64_t floor = 0;                // Everything below it is acknowledged.
  std::vector<OffsetRange> acked{};  // And these, above it: ascending, and none adjacent.
};

struct TableEntry {
  std::string key{};
  std::string value{};

  friend bool operator==(const TableEntry&, const TableEntry&) = default;
};

struct QueueOffset {
  Queue queue{};
  uint64_t offset = 0;
};

struct TimerQuery {
  size_t max = 1024;

  // To go on from the last timer of an earlier page: its `due()` and its `position()`.
  Timestamp after_due{};
  uint64_t after_position = 0;
};

// What an asynchronous commit does when the write buffer is full.
enum class WhenFull { wait, fail };

// A directory of topics, cursors and a small key-value table, all kept in one commit log.
//
// Every call is safe from any thread, except that moving or destroying a store must not race with
// other calls on it. Committed means flushed, and readers see only what is committed.
//
// A call that fails has stored nothing, with one exception: after `Errc::outcome_unknown`, reopen
// the store to learn whether the batch is there. A store belongs to the process that opened it; in
// a forked child, every call fails with `Errc::closed` and destroying it does nothing.
class Store {
 public:
  // Opens or creates the store, and recovers it if it was not closed. Holds a kernel lock on the
  // directory until it is closed or the process dies.
  [[nodiscard]] static Result<Store> open(const std::string& directory, Options options = {});

  Store(Store&&) noexcept;
  Store& operator=(Store&&) noexcept;
  ~Store();  // Closes it.

  // Commits what was accepted, runs the callbacks, ends all waits and releases the lock. Fails if
  // a write has failed. Later calls on the store are `Errc::closed`.
  Result<void> close();

  // Committing.

  // Returns once the batch is on stable storage and readable. Concurrent commits share flushes.
  [[nodiscard]] Result<Receipt> commit(const Batch& batch);

  // Returns once the batch has its place in the log. Batches commit in that order, so a ticket
  // that succeeds vouches for all earlier ones.
  [[nodiscard]] Result<Ticket> commit_async(const Batch& batch, WhenFull full = WhenFull::wait);

  // The same for a batch of one message.
  [[nodiscard]] Result<Placement> append(const Queue& queue, const Message& message);
  [[nodiscard]] Result<Ticket> append_async(const Queue& queue, const Message& message,
                                            WhenFull full = WhenFull::wait);

  // Whether the message is well formed and within this store's limits.
  [[nodiscard]] Result<void> check(const Message& message) const;

  // Reading.

  // Messages from `offset` on, which may be anything up to the queue's end. An empty page means
  // that none matched up to the end. A damaged message ends the page before it; reading at that
  // message is `Errc::corrupt`, and reading after it works.
  [[nodiscard]] Result<Page> read(const Queue& queue, uint64_t offset,
                                  const ReadOptions& options = {}) const;

  // A page of the one message that starts at this log position.
  [[nodiscard]] Result<Page> read_at(uint64_t position) const;

  // Waits until one of the queues has a message at the offset given for it, and returns the
  // indexes into `queues` of all that do: none if the time ran out. `stop` ends the wait with
  // `Errc::cancelled`, and deleting one of the topics with `Errc::not_found`.
  [[nodiscard]] Result<std::vector<size_t>> wait(std::span<const QueueOffset> queues,
                                                 std::chrono::milliseconds timeout,
                                                 std::stop_token stop = {}) const;

  // The offset of the first message stored at or after `time`, or else the queue's end.
  [[nodiscard]] Result<uint64_t> seek(const Queue& queue, Timestamp time) const;

  // Calls `callback` with the names of topics that have gained messages or timers, or are gone,
  // since its last call. It runs as a ticket's callback does. A store has one; a new one replaces
  // it.
  [[nodiscard]] Result<void> watch(std::function<void(std::span<const std::string>)> callback);

  // Timers. They are released by themselves, once each, in due order and never early. After an
  // open, reads and cancellations wait for those that fell due while the store was closed.

  // The topic's timers in due order. The page is empty only if there are no more.
  [[nodiscard]] Result<Page> timers(std::string_view topic, const TimerQuery& query = {}) const;

  // Returns once all that are due now have been released: for tests that move the clock.
  [[nodiscard]] Result<void> release_due();

  // By default RocketMQ's 18: 1s 5s 10s 30s 1m 2m 3m 4m 5m 6m 7m 8m 9m 10m 20m 30m 1h 2h.
  [[nodiscard]] Result<std::vector<std::chrono::milliseconds>> delay_levels() const;

  // Topics. The first three commit a batch of one change; `Batch` has their rules.

  [[nodiscard]] Result<Topic> create_topic(std::string_view name, TopicOptions options = {});
  [[nodiscard]] Result<Topic> grow_topic(std::string_view name, uint32_t queues);
  [[nodiscard]] Result<void> delete_topic(std::string_view name);
  enum class Due { released_first, as_they_are };  // The timers from before the open.
  [[nodiscard]] Result<Topic> topic(std::string_view name, Due due = Due::released_first) const;
  [[nodiscard]] Result<std::vector<Topic>> topics() const;  // By name.

  // Cursors and the table. Change them with a `Batch`.

  // Creates the cursor at offset 0 if it does not exist.
  [[nodiscard]] Result<CursorState> open_cursor(const Cursor& cursor);
  [[nodiscard]] Result<CursorState> cursor(const Cursor& cursor) const;
  [[nodiscard]] Result<std::vector<CursorState>> cursors(std::string_view topic) const;
  [[nodiscard]] Result<std::optional<std::string>> get(std::string_view key) const;
  [[nodiscard]] Result<std::vector<TableEntry>> scan(std::string_view prefix) const;  // By key.

  // Upkeep.

  // Saves the indexes now, so that the next open replays only what follows. The store does this
  // by itself after each segment's worth of log, and at close.
  [[nodiscard]] Result<void> checkpoint();

  // Does a little of each background job, and says whether there was any to do. Only for a store
  // opened without `Options::threads`.
  bool step();

  [[nodiscard]] Result<Stats> stats() const;
  RecoveryReport recovery() const;
  Limits limits() const;

 private:
  explicit Store(std::shared_ptr<store::Core> core);

  std::shared_ptr<store::Core> core_;
};

}  // namespace spool
