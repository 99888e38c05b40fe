#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "spool/message.h"

namespace spool {
namespace store {
struct Draft;
}  // namespace store

// Names one reader's progress through one queue. A plain value: `{"billing", {"orders", 0}}`.
struct Cursor {
  std::string name{};
  Queue queue{};

  friend bool operator==(const Cursor&, const Cursor&) = default;
};

// The offsets from `begin` up to, but not including, `end`.
struct OffsetRange {
  uint64_t begin = 0;
  uint64_t end = 0;

  friend bool operator==(const OffsetRange&, const OffsetRange&) = default;
};

// Changes that commit together or not at all, and take effect in the order they were added.
//
// A batch copies what it is given. Bad input is remembered, and the commit then fails with the
// first such error. A batch belongs to no store; committing leaves it as it was, to be committed
// again or cleared. Only one thread may change it at a time.
class Batch {
 public:
  Batch();
  Batch(Batch&&) noexcept;
  Batch& operator=(Batch&&) noexcept;
  ~Batch();

  void append(const Queue& queue, const Message& message);

  // Stores a message again, without its id. The limit on bodies does not apply: it may have been
  // higher when the original was stored.
  void append_copy(const Queue& queue, const MessageView& original,
                   std::string_view annotation = {}, std::chrono::milliseconds delay = {});

  // Cancels the topic's timers that have this id, or one that `Store::timers` listed. It is no
  // error if there is none, or it was just released; the receipt has the count. A batch cannot
  // cancel a timer that it adds.
  void cancel(std::string_view topic, std::string_view id);
  void cancel(std::string_view topic, const MessageView& timer);

  // Replaces the table that `Message::delay_level` refers to. Timers keep their due times.
  void set_delay_levels(std::span<const std::chrono::milliseconds> levels);

  // Leaves a topic that exists as it is.
  void create_topic(std::string_view name, uint32_t queues = kDefaultQueues);

  // Raises the number of queues to `queues`. It can never be lowered.
  void grow_topic(std::string_view name, uint32_t queues);

  // Deletes its messages, timers and cursors too. The rest of the batch may not name the topic.
  void delete_topic(std::string_view name);

  // Cursors may name only offsets that the queue had reached before this batch.
  // `create_cursor` leaves a cursor that exists as it is; the other three need it to exist.
  void create_cursor(const Cursor& cursor, uint64_t floor = 0);
  void ack(const Cursor& cursor, OffsetRange offsets);
  void reset_cursor(const Cursor& cursor, uint64_t floor);  // Forgets all acknowledgements.
  void delete_cursor(const Cursor& cursor);

  // The table's keys and values are any bytes. Erasing a missing key is no error.
  void put(std::string_view key, std::string_view value);
  void erase(std::string_view key);

  // Preconditions, tested against all earlier batches, even those still on their way to disk, and
  // before this one's changes. If one fails, the commit is `Errc::conflict`.
  void expect_floor(const Cursor& cursor, uint64_t floor);
  void expect_value(std::string_view key, std::optional<std::string_view> value);  // Or absent.

  // Makes the commit safe to repeat, also after a reopen: if this client has committed this
  // sequence, nothing is stored and the first receipt comes back. A client's sequences must rise;
  // a lower one that is not remembered is `Errc::conflict`. The store remembers the last
  // `kRememberedSequences` of each of the `kRememberedClients` clients that committed last.
  void identify(std::string_view client, uint64_t sequence);
  static constexpr size_t kRememberedSequences = 1024;
  static constexpr size_t kRememberedClients = 1024;

  size_t messages() const;

  // What the batch takes in the log. `Limits::max_batch_bytes` bounds it.
  size_t bytes() const;

  // Empties the batch and forgets any error, but keeps its memory.
  void clear();

 private:
  friend struct Internal;
  store::Draft& draft();

  std::unique_ptr<store::Draft> draft_;  // Made on first use.
};

}  // namespace spool
