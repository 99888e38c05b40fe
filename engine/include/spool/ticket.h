#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "spool/clock.h"
#include "spool/result.h"

namespace spool {
namespace store {
class Completions;
}  // namespace store

// Where a message was stored.
struct Placement {
  uint64_t offset = 0;    // In its queue.
  uint64_t position = 0;  // In the log.

  uint32_t queue = 0;

  // Its id was remembered, so it was not stored again. The other fields are the original's.
  bool duplicate = false;

  // Set for a delayed message, which has no offset yet; the position is its timer's.
  std::optional<Timestamp> due{};

  friend bool operator==(const Placement&, const Placement&) = default;
};

// Proof that a batch is on stable storage.
struct Receipt {
  std::vector<Placement> messages{};  // One for each append, in order.
  bool duplicate = false;             // See `Batch::identify`.
  size_t cancelled = 0;               // Timers.
};

// A batch that the store has accepted and put in order, but may not have flushed yet. Dropping the
// ticket does not withdraw the batch. A ticket may outlive its store; any thread may use it.
class Ticket {
 public:
  // Whether the outcome is known.
  bool ready() const;

  // Blocks until the batch is flushed and readable, or its write has failed.
  [[nodiscard]] Result<Receipt> wait() const;

  // Calls `callback` once with the outcome. Callbacks run one at a time on a thread that the store
  // keeps for them, earlier batches first, and may call the store. `Store::close` waits for them;
  // after it, `then` runs the callback before returning.
  void then(std::function<void(Result<Receipt>)> callback) &&;

 private:
  friend struct Internal;
  Ticket() = default;
  Result<Receipt> outcome() &&;

  std::shared_ptr<store::Completions> completions_;
  uint64_t group_ = 0;     // The flush that covers the batch.
  uint64_t end_ = 0;       // The log position that it waits for.
  uint64_t position_ = 0;  // Of the batch, or of a duplicate's original.
  uint64_t bytes_ = 0;
  Receipt receipt_;
};

}  // namespace spool
