#include "store/timer_records.h"

#include <algorithm>

#include "io/error.h"

namespace spool::store {
namespace {

std::vector<log::Location> in_log_order(std::span<const delay::Entry> entries) {
  std::vector<log::Location> locations;
  locations.reserve(entries.size());
  for (const delay::Entry& entry : entries) locations.push_back(entry.location());
  std::ranges::sort(locations, {}, &log::Location::position);
  return locations;
}

}  // namespace

TimerRecords fetch_timers(log::Reader& reader, std::span<const delay::Entry> entries) {
  const std::vector<log::Location> locations = in_log_order(entries);
  TimerRecords timers;
  std::vector<Result<log::Record>> sorted;
  sorted.reserve(entries.size());
  // A fetch stops at a damaged record, which must not hold up the timers after it.
  while (sorted.size() < locations.size()) {
    log::Fetched fetched = reader.fetch(std::span(locations).subspan(sorted.size()));
    for (const char* const record : fetched.records) sorted.emplace_back(log::Record(record));
    if (fetched.error) sorted.emplace_back(fail(*fetched.error));
    std::ranges::move(fetched.owners, std::back_inserter(timers.owners));
  }
  timers.records.reserve(entries.size());
  for (const delay::Entry& entry : entries) {
    const auto place =
        std::ranges::lower_bound(locations, entry.key.position, {}, &log::Location::position);
    const Result<log::Record>& record = sorted[static_cast<size_t>(place - locations.begin())];
    if (record && (!record->is_timer() || record->topic() != entry.topic)) {
      timers.records.emplace_back(
          fail(Errc::corrupt, "the schedule expects a timer at log position ", entry.key.position));
    } else {
      timers.records.push_back(record);
    }
  }
  return timers;
}

void prefetch_timers(log::Reader& reader, std::span<const delay::Entry> entries) {
  constexpr uint64_t kMaxBytes = uint64_t{32} << 20;
  reader.prefetch(in_log_order(entries), kMaxBytes);
}

void keep_within(std::vector<delay::Entry>& entries, size_t max_bytes) {
  size_t kept = 0;
  for (size_t bytes = 0; kept < entries.size(); ++kept) {
    bytes += entries[kept].bytes;
    if (bytes > max_bytes && kept != 0) break;
  }
  entries.resize(kept);
}

}  // namespace spool::store
