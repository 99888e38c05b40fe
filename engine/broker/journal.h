#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "spool/store.h"

namespace spool::broker {

// A group's acknowledgements on their way to the store. They gather here while a flush is under way
// and go as ranges, so a million a second cost a few records. Everything that the group commits
// goes through here, so it reaches the log in the order it happened.
class Journal {
 public:
  explicit Journal(Store& store) : store_(store) {}

  // Returns the number by which `ack` knows it.
  uint32_t add_cursor(Cursor cursor);
  const Cursor& cursor(uint32_t number) const { return cursors_[number].cursor; }

  void ack(uint32_t number, OffsetRange offsets) {
    std::vector<OffsetRange>& ranges = cursors_[number].ranges;
    if (ranges.empty()) {
      dirty_.push_back(number);
    } else if (ranges.back().end == offsets.begin) {
      ranges.back().end = offsets.end;
      return;
    }
    ranges.push_back(offsets);
  }
  void erase(std::string key) { erasures_.push_back(std::move(key)); }
  bool empty() const { return dirty_.empty() && erasures_.empty() && batch_.bytes() == 0; }

  // Commits what has gathered. If the store refuses, it is kept for the next time.
  Result<void> flush();

  // Commits what has gathered and then the batch, whose refusal costs nothing else.
  Result<void> commit(const Batch& batch);

  // The last commit, which vouches for all before it.
  const std::optional<Ticket>& last() const { return last_; }

  // Flushes and waits, so that the store shows all of it; then forgets everything.
  Result<void> finish();

 private:
  struct Pending {
    Cursor cursor;
    std::vector<OffsetRange> ranges;
  };
  Result<void> submit_gathered();

  Store& store_;
  std::vector<Pending> cursors_;
  std::vector<uint32_t> dirty_;
  std::vector<std::string> erasures_;
  Batch batch_;  // Being filled, or waiting for another try.
  std::optional<Ticket> last_;
};

}  // namespace spool::broker
