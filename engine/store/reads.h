#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "index/tag_filter.h"
#include "log/reader.h"
#include "spool/store.h"
#include "store/ledger.h"

namespace spool::store {

// Answers reads of messages, from the consume queues and the log. `Store` documents the calls.
// Thread-safe.
class Reads {
 public:
  Reads(Ledger& ledger, const log::Directory& log, const log::Ring& ring, size_t max_mappings,
        Clock& clock)
      : ledger_(ledger), log_(log), reader_(log, ring, max_mappings), clock_(clock) {}

  Result<Page> read(const Queue& queue, uint64_t offset, const ReadOptions& options);
  Result<Page> read_at(uint64_t position);
  Result<uint64_t> seek(const Queue& queue, Timestamp time);
  Result<std::vector<size_t>> wait(std::span<const QueueOffset> queues,
                                   std::chrono::milliseconds timeout, const std::stop_token& stop);
  Result<Page> timers(std::string_view topic, const TimerQuery& query);
  Result<Receipt> receipt(log::Location batch);

  log::Reader& reader() { return reader_; }
  void close() { reader_.unmap_all(); }

 private:
  // Entries whose tag hash is wanted.
  struct Candidates {
    std::vector<log::Location> locations;
    std::vector<uint64_t> offsets;
    uint64_t next_offset = 0;
  };

  Result<Ledger::QueueEnd> end_from(const Queue& queue, uint64_t offset) const;
  Result<Candidates> select(index::QueueId id, OffsetRange offsets, const index::TagFilter& filter,
                            const ReadOptions& options);
  Result<Page> read_range(const Queue& queue, index::QueueId id, OffsetRange offsets,
                          const index::TagFilter& filter, const ReadOptions& options);
  void read_ahead(index::QueueId id, OffsetRange offsets, const index::TagFilter& filter,
                  size_t messages_read);
  Error explain_absence(uint64_t position) const;

  Ledger& ledger_;
  const log::Directory& log_;
  log::Reader reader_;
  Clock& clock_;
};

}  // namespace spool::store
