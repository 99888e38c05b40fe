#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "broker/journal.h"
#include "broker/names.h"

namespace spool::broker {

// What is known of a message that has been tried and is still in its queue.
struct Tried {
  uint32_t attempts = 0;
  Timestamp due{};       // Not to be tried again before this.
  bool running = false;  // Its last attempt was counted beforehand, and has not ended.
};

// A group's `Tried` records, by log position, kept in the store's table; and the watch for a
// message that kills the process.
//
// A first delivery writes nothing, so after a crash nobody knows which messages were out. But a
// group with members keeps on record its *exposure*, a bound on how many were out or acknowledged
// only in memory. If an open finds that record, so many of the first unfinished messages are
// *suspects*: they go out one at a time, each attempt counted first, and so the killer runs out of
// attempts alone.
class Attempts {
 public:
  Attempts(Journal& journal, const Names& names) : journal_(journal), names_(names) {}

  Result<void> load(const Store& store);

  // For messages that a group will not meet again: its records under `prefix`, of one topic or all.
  static Result<void> erase_all(const Store& store, Batch& batch, std::string_view prefix,
                                std::optional<std::string_view> topic);

  const Tried* find(uint64_t position) const {
    if (tried_.empty()) return nullptr;
    const auto found = tried_.find(position);
    return found == tried_.end() ? nullptr : &found->second;
  }
  Result<void> record(std::string_view topic, uint64_t position, const Tried& tried);
  // Once the message is acknowledged. Its record in the store goes with the journal's next flush.
  void forget(uint64_t position) {
    if (!tried_.empty() && tried_.erase(position) != 0) journal_.erase(key(position));
  }

  // For an acknowledgement in a batch of its own, so that no crash can leave the record behind.
  void erase_in(Batch& batch, uint64_t position) const {
    if (find(position) != nullptr) batch.erase(key(position));
  }

  // Returns once the record covers this many. Call it before they go out.
  void expose(uint64_t messages) {
    if (messages > exposure_) raise_exposure(messages);
  }
  uint64_t suspects_left() const { return suspects_left_; }
  void suspect_taken();

  // The last member has left in good order.
  void stand_down(bool suspects_remain);

 private:
  std::string key(uint64_t position) const { return concat(names_.attempts_prefix, position); }
  void raise_exposure(uint64_t messages);
  Result<void> record_exposure(uint64_t messages);

  Journal& journal_;
  const Names& names_;
  std::unordered_map<uint64_t, Tried> tried_;
  uint64_t exposure_ = 0;
  uint64_t suspects_left_ = 0;
  bool standing_ = false;  // The record in the store is this run's own.
};

}  // namespace spool::broker
