#include "store/reads.h"

#include <algorithm>
#include <bit>

#include "io/error.h"
#include "log/scanner.h"
#include "store/internal.h"
#include "store/sequencer.h"
#include "store/timer_records.h"

namespace spool::store {
namespace {

using index::Block;

constexpr size_t kMaxBlocksPerLoad = 128;

// A reader who had to wait for the disk gets this many more pages started, within a bound.
constexpr size_t kPagesAhead = 16;
constexpr size_t kMaxBytesAhead = size_t{16} << 20;

}  // namespace

Result<Ledger::QueueEnd> Reads::end_from(const Queue& queue, uint64_t offset) const {
  SPOOL_ASSIGN(const Ledger::QueueEnd end, ledger_.end_of(queue));
  if (offset > end.offset) return fail(past_end(queue.topic, queue.index, offset, end.offset));
  return end;
}

Result<Reads::Candidates> Reads::select(index::QueueId id, OffsetRange offsets,
                                        const index::TagFilter& filter,
                                        const ReadOptions& options) {
  const uint64_t most = std::min<uint64_t>(options.max_messages, offsets.end - offsets.begin);
  const uint64_t to_scan = filter.takes_all() ? most : offsets.end - offsets.begin;
  const size_t capacity = std::min<uint64_t>((to_scan / Block::kEntries) + 2, kMaxBlocksPerLoad);
  const auto scratch = std::make_unique_for_overwrite<Block[]>(capacity);  // NOLINT(*-c-arrays)

  Candidates found;
  found.locations.reserve(std::min<uint64_t>(most, capacity * Block::kEntries));
  found.offsets.reserve(found.locations.capacity());
  size_t bytes = 0;
  for (uint64_t next = offsets.begin; next < offsets.end;) {
    SPOOL_ASSIGN(const auto blocks,
                 ledger_.queues().load(id, next / Block::kEntries, {scratch.get(), capacity}));
    if (blocks.empty()) return fail(Errc::not_found, "the topic was deleted during the read");
    for (const Block& block : blocks) {
      const uint64_t base = io::round_down(next, Block::kEntries);
      for (uint32_t hits = filter.candidates(block) & (UINT32_MAX << (next - base)); hits != 0;
           hits &= hits - 1) {
        const auto slot = static_cast<size_t>(std::countr_zero(hits));
        if (base + slot >= offsets.end) break;
        bytes += block.sizes[slot];
        found.next_offset = base + slot;
        if (bytes > options.max_bytes && !found.offsets.empty()) return found;
        found.locations.push_back(block.location(slot));
        found.offsets.push_back(found.next_offset++);
        if (found.offsets.size() == options.max_messages) return found;
      }
      next = base + Block::kEntries;
    }
  }
  found.next_offset = offsets.end;
  return found;
}

void Reads::read_ahead(index::QueueId id, OffsetRange offsets, const index::TagFilter& filter,
                       size_t messages_read) {
  if (messages_read < 2) return;  // A lookup, not a scan.
  const auto ahead =
      select(id, offsets, filter,
             {.max_messages = messages_read * kPagesAhead, .max_bytes = kMaxBytesAhead});
  if (ahead) reader_.prefetch(ahead->locations, kMaxBytesAhead);
}

Result<Page> Reads::read_range(const Queue& queue, index::QueueId id, OffsetRange offsets,
                               const index::TagFilter& filter, const ReadOptions& options) {
  // Goes round again only if every candidate was a collision of tag hashes.
  while (offsets.begin < offsets.end) {
    SPOOL_ASSIGN(const Candidates candidates, select(id, offsets, filter, options));
    log::Fetched fetched = reader_.fetch(candidates.locations);
    std::vector<MessageView> messages;
    messages.reserve(fetched.records.size());
    for (size_t i = 0; i < fetched.records.size(); ++i) {
      const log::Record record(fetched.records[i]);
      const uint64_t position = candidates.locations[i].position;
      if (!record.is_message() || record.topic() != id.topic || record.queue() != id.queue ||
          record.offset() != candidates.offsets[i]) [[unlikely]] {
        return fail(log_.damage_at(position, "the index expects another message here"));
      }
      if (filter.takes_all() || filter.matches(record.tag())) {
        messages.push_back(Internal::view(record.data(), position));
      }
    }
    offsets.begin =
        fetched.error ? candidates.offsets[fetched.records.size()] : candidates.next_offset;
    if (!messages.empty()) {
      if (fetched.cold) read_ahead(id, offsets, filter, candidates.offsets.size());
      return Internal::page(queue, offsets, std::move(messages), std::move(fetched.owners));
    }
    if (fetched.error) {
      return fail(fetched.error->code, "cannot read offset ", offsets.begin, " of queue ",
                  queue.index, " of topic ", quote(queue.topic), ": ", fetched.error->message);
    }
  }
  return Internal::page(queue, offsets, {}, {});
}

Result<Page> Reads::read(const Queue& queue, uint64_t offset, const ReadOptions& options) {
  if (options.max_messages == 0) return fail(Errc::invalid_argument, "max_messages is 0");
  SPOOL_ASSIGN(const auto filter, index::TagFilter::parse(options.tags));
  SPOOL_ASSIGN(Ledger::QueueEnd end, end_from(queue, offset));
  const bool waits = options.wait.count() > 0;
  const Instant deadline = waits ? clock_.deadline_after(options.wait) : Instant::min();
  while (true) {
    SPOOL_ASSIGN(Page page, read_range(queue, end.id, {offset, end.offset}, filter, options));
    if (!page.empty() || !waits) return page;
    // Messages that do not match could otherwise keep the wait from ever running out.
    if (options.stop.stop_requested()) return fail(Errc::cancelled, "the wait was cancelled");
    if (clock_.monotonic() >= deadline) return page;
    SPOOL_ASSIGN(const auto grown, ledger_.wait({&end, 1}, clock_, deadline, options.stop));
    if (grown.empty()) return page;

    offset = page.next_offset();
    SPOOL_ASSIGN(const Ledger::QueueEnd later, ledger_.end_of(queue));
    if (later.id.topic != end.id.topic)
      return fail(Errc::not_found, "the topic was deleted during the wait");
    end = later;
  }
}

Result<std::vector<size_t>> Reads::wait(std::span<const QueueOffset> queues,
                                        std::chrono::milliseconds timeout,
                                        const std::stop_token& stop) {
  std::vector<Ledger::QueueEnd> wanted;
  wanted.reserve(queues.size());
  for (const auto& [queue, offset] : queues) {
    SPOOL_ASSIGN(const Ledger::QueueEnd end, end_from(queue, offset));
    wanted.push_back({end.id, offset});
  }
  return ledger_.wait(wanted, clock_, clock_.deadline_after(timeout), stop);
}

Result<uint64_t> Reads::seek(const Queue& queue, Timestamp time) {
  SPOOL_ASSIGN(const Ledger::QueueEnd end, ledger_.end_of(queue));
  SPOOL_ASSIGN(uint64_t offset,
               ledger_.queues().offset_near(end.id, time.time_since_epoch().count()));
  while (offset < end.offset) {
    const uint64_t block_end = std::min(end.offset, offset + Block::kEntries);
    SPOOL_ASSIGN(const Page page, read_range(queue, end.id, {offset, block_end}, {}, {}));
    for (const MessageView& message : page) {
      if (message.timestamp() >= time) return message.offset();
    }
    offset = page.next_offset();
  }
  return end.offset;
}

// Bytes inside a body can look like a message, so the header only says which entry of the index to
// ask; the index says whether a message starts here.
Result<Page> Reads::read_at(uint64_t position) {
  const uint64_t log_end = ledger_.position();
  if (position >= log_end) {
    return fail(Errc::out_of_range, "position ", position,
                " is past the end of the log, which is at ", log_end);
  }
  const auto segment = log_.segment_at(position);
  for (const bool from_file : {false, true}) {
    if (!segment || position + log::kMessageHeaderBytes > std::min(log_end, segment->end)) break;
    const log::Fetched header = reader_.peek({position, log::kMessageHeaderBytes}, from_file);
    if (header.error) return fail(*header.error);
    const log::Record record(header.records[0]);
    const index::QueueId id{record.topic(), record.queue()};
    const uint64_t offset = record.offset();
    Queue queue{.index = id.queue};
    const uint64_t end = ledger_.inspect([&](const State& state) -> uint64_t {
      const TopicState* const topic = state.topic(id.topic);
      if (topic == nullptr || id.queue >= topic->ends.size()) return 0;
      queue.topic = topic->name;
      return topic->ends[id.queue];
    });
    if (offset < end) {
      const ReadOptions one{.max_messages = 1};
      SPOOL_ASSIGN(const Candidates entry, select(id, {offset, end}, {}, one));
      if (entry.locations[0].position == position)
        return read_range(queue, id, {offset, end}, {}, one);
    }
  }
  return fail(explain_absence(position));
}

// A damaged header and a position that never held a message look alike, until the log is walked.
Error Reads::explain_absence(uint64_t position) const {
  log::Scanner scanner(log_, log_.segment_at(position).value_or(log::Stretch{}).begin,
                       std::nullopt);
  while (scanner.position() <= position) {
    const auto group = scanner.next();
    if (!group) return group.error();
    if (*group) continue;
    if (scanner.stopped_at() > position) break;
    return log_.damage_at(scanner.stopped_at(),
                          concat("what position ", position, " holds is unknown"));
  }
  return {Errc::not_found, concat("no message of any topic starts at log position ", position)};
}

Result<Page> Reads::timers(std::string_view topic, const TimerQuery& query) {
  if (query.max == 0) return fail(Errc::invalid_argument, "max is 0");
  const Queue queue{std::string(topic), 0};
  SPOOL_ASSIGN(const Ledger::QueueEnd owner, ledger_.end_of(queue));
  const auto after_ms =
      static_cast<uint64_t>(std::max(query.after_due, Timestamp()).time_since_epoch().count());
  constexpr size_t kEntriesPerScan = 4096;
  std::vector<delay::Entry> entries;
  for (std::optional next = delay::Key{after_ms, query.after_position}.next();
       next && entries.size() < query.max;) {
    SPOOL_ASSIGN(const auto slice,
                 ledger_.schedule().scan(*next, delay::kLastKey, kEntriesPerScan));
    std::ranges::copy_if(slice.entries, std::back_inserter(entries),
                         [&](const delay::Entry& entry) { return entry.topic == owner.id.topic; });
    next = slice.rest;
  }
  entries.resize(std::min(entries.size(), query.max));
  keep_within(entries, ReadOptions().max_bytes);

  TimerRecords fetched = fetch_timers(reader_, entries);
  std::vector<MessageView> views;
  for (size_t i = 0; i < entries.size() && fetched.records[i]; ++i) {
    views.push_back(Internal::view(fetched.records[i]->data(), entries[i].key.position));
  }
  if (views.empty() && !entries.empty()) return fail(fetched.records[0].error());
  return Internal::page(queue, {}, std::move(views), std::move(fetched.owners));
}

Result<Receipt> Reads::receipt(log::Location batch) {
  const log::Fetched fetched = reader_.fetch({&batch, 1});
  if (fetched.error) return fail(*fetched.error);
  Receipt receipt{.duplicate = true};
  log::for_each_record({fetched.records[0], batch.bytes}, batch.position,
                       [&](log::Record record, uint64_t position) {
                         note_in_receipt(receipt, record, record.offset(), position);
                       });
  return receipt;
}

}  // namespace spool::store
