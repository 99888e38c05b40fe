#pragma once

#include <cstdint>

#include "log/writer.h"
#include "spool/clock.h"
#include "spool/ticket.h"
#include "store/admission.h"
#include "store/draft.h"

namespace spool::store {

// Puts batches in order. Under the intake's lock it checks a batch against all before it, committed
// or not, and gives it its offsets; the copying and checksums happen outside. Thread-safe.
class Sequencer {
 public:
  struct Accepted {
    uint64_t group = 0;
    log::Location location;
    Receipt receipt;  // A duplicate's has no messages yet.
  };
  enum class Caller { waits_for_flush, waits_for_room, never_waits };

  Sequencer(State committed, log::Writer& writer, const Clock& clock, uint64_t store_id)
      : writer_(writer), clock_(clock), store_id_(store_id), head_(std::move(committed)) {}

  Result<Accepted> submit(const Submission& batch, Caller caller);

 private:
  void advance(const Submission& batch, std::span<Binding> bindings, uint64_t position,
               std::vector<Placement>& placements);
  void fill(const log::Intake::Reservation& reservation, const Submission& batch,
            std::span<const Binding> bindings, std::span<const Placement> placements,
            int64_t now_ms) const;

  log::Writer& writer_;
  const Clock& clock_;
  const uint64_t store_id_;

  // Guarded by the intake's lock.
  State head_;
  uint64_t last_group_ = 0;
};

}  // namespace spool::store
