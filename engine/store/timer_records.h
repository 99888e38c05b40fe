// From the schedule's entries, which are in due order, to the timers' records in the log.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "delay/run.h"
#include "log/reader.h"

namespace spool::store {

struct TimerRecords {
  std::vector<Result<log::Record>> records;  // One for each entry.
  std::vector<std::shared_ptr<const void>> owners;
};

TimerRecords fetch_timers(log::Reader& reader, std::span<const delay::Entry> entries);
void prefetch_timers(log::Reader& reader, std::span<const delay::Entry> entries);

// Keeps the first entry, and those after it while their records stay within `max_bytes`.
void keep_within(std::vector<delay::Entry>& entries, size_t max_bytes);

}  // namespace spool::store
