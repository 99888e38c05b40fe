#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <unordered_set>
#include <vector>

#include "log/reader.h"
#include "store/ledger.h"
#include "store/sequencer.h"

namespace spool::store {

// Stands before the sequencer for batches that name ids: replaces each message that is a duplicate
// with a note of its original, and each cancellation with the timers that it ends. That can take a
// read from the disk, so it has a lock of its own and other batches pass it by.
//
// The ledger knows what is committed. The resolver adds what it has let through since.
class Resolver {
 public:
  using Lock = std::unique_lock<std::mutex>;

  Resolver(Ledger& ledger, Sequencer& sequencer, log::Reader& reader, const Clock& clock,
           size_t max_batch_bytes)
      : ledger_(ledger),
        sequencer_(sequencer),
        reader_(reader),
        clock_(clock),
        max_batch_bytes_(max_batch_bytes) {}

  Result<Sequencer::Accepted> submit(const Submission& batch, Sequencer::Caller caller);

  // For releases. Hold the lock from before looking at the schedule until after submitting, and
  // leave out each timer that has `ended`; then each timer ends exactly once.
  Lock lock();
  bool ended(const Lock& lock, uint64_t position) const;
  Result<Sequencer::Accepted> submit_endings(const Lock& lock, const Submission& batch,
                                             std::vector<uint64_t> positions);

 private:
  using Id = std::pair<uint32_t, std::string>;  // A topic's id, and a message's.
  using Ids = std::multimap<Id, Placement>;
  struct Flight {
    uint64_t end = 0;  // Of the batch in the log.
    std::vector<Ids::iterator> ids;
    std::vector<uint64_t> ended;
  };
  class Rewrite;

  Flight& add_flight(const Sequencer::Accepted& accepted, std::vector<uint64_t> ended);

  Ledger& ledger_;
  Sequencer& sequencer_;
  log::Reader& reader_;
  const Clock& clock_;
  const size_t max_batch_bytes_;

  std::mutex mutex_;
  std::deque<Flight> flights_;
  Ids ids_;
  std::unordered_set<uint64_t> ended_;      // Timers, by position.
  std::unordered_set<uint64_t> cancelled_;  // Those of them that were not released.
};

}  // namespace spool::store
