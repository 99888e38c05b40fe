#pragma once

#include <cstdint>

#include "log/writer.h"
#include "spool/clock.h"
#include "spool/ticket.h"
#include "store/admission.h"
#include "store/draft.h"

namespace spool::store {

// Adds what a record of a batch means for its receipt. `place` is its offset, or its due time.
void note_in_receipt(Receipt& receipt, log::Record record, uint64_t place, uint64_t position);

// Puts batches in order. Under the intake's lock it checks a batch against all before it, committed
// or not, and gives it its offsets; the copying and checksums happen outside. Thread-safe.
class Sequencer {
 public:
  struct Accepted {
    uint64_t group = 0;
    // It is committed, with all before it, once the log is up to here. Even a batch without records
    // has its group's mark before it.
    uint64_t end = 0;
    log::Location location;
    Receipt receipt;  // A duplicate's has no messages yet.
  };
  enum class Caller { waits_for_flush, waits_for_room, never_waits };

  Sequencer(State committed, log::Writer& writer, const Clock& clock, uint64_t store_id)
      : writer_(writer), clock_(clock), store_id_(store_id), head_(std::move(committed)) {}

  Result<Accepted> submit(const Submission& batch, Caller caller);

  bool repeats(const Submission& batch);

  // The ids that these topics have after all batches so far, or 0.
  std::vector<uint32_t> topic_ids(std::span<const std::string> names);

 private:
  void advance(const Submission& batch, std::span<Binding> bindings, uint64_t position,
               int64_t now_ms, Receipt& receipt);
  uint64_t due_ms(Timing timing, int64_t now_ms) const;
  void fill(const log::Intake::Reservation& reservation, const Submission& batch,
            std::span<const Binding> bindings, std::span<const Placement> placements,
            int64_t now_ms) const;

  log::Writer& writer_;
  const Clock& clock_;
  const uint64_t store_id_;

  // Guarded by the intake's lock.
  State head_;
  uint64_t last_group_ = 0;
  uint64_t last_end_ = 0;
};

}  // namespace spool::store
