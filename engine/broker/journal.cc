#include "broker/journal.h"

#include <algorithm>

#include "io/error.h"

namespace spool::broker {

uint32_t Journal::add_cursor(Cursor cursor) {
  cursors_.push_back({std::move(cursor), {}});
  return static_cast<uint32_t>(cursors_.size() - 1);
}

Result<void> Journal::submit_gathered() {
  SPOOL_ASSIGN(last_, store_.commit_async(batch_));
  batch_.clear();
  return {};
}

Result<void> Journal::flush() {
  const size_t full_bytes = store_.limits().max_batch_bytes / 2;
  for (; !dirty_.empty(); dirty_.pop_back()) {
    auto& [cursor, ranges] = cursors_[dirty_.back()];
    std::ranges::sort(ranges, std::greater(), &OffsetRange::begin);
    while (!ranges.empty()) {
      if (batch_.bytes() >= full_bytes) SPOOL_TRY(submit_gathered());
      OffsetRange joined = ranges.back();
      for (; !ranges.empty() && ranges.back().begin <= joined.end; ranges.pop_back()) {
        joined.end = std::max(joined.end, ranges.back().end);
      }
      batch_.ack(cursor, joined);
    }
  }
  for (; !erasures_.empty(); erasures_.pop_back()) {
    if (batch_.bytes() >= full_bytes) SPOOL_TRY(submit_gathered());
    batch_.erase(erasures_.back());
  }
  return batch_.bytes() == 0 ? Result<void>() : submit_gathered();
}

Result<void> Journal::commit(const Batch& batch) {
  SPOOL_TRY(flush());
  SPOOL_ASSIGN(last_, store_.commit_async(batch));
  return {};
}

Result<void> Journal::finish() {
  Result<void> outcome = flush();
  if (last_) {
    if (auto waited = last_->wait(); !waited) outcome = fail(waited.error());
  }
  cursors_.clear();
  dirty_.clear();
  erasures_.clear();
  batch_.clear();
  return outcome;
}

}  // namespace spool::broker
