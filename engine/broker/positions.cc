#include "broker/positions.h"

#include <algorithm>

#include "broker/access.h"
#include "broker/attempts.h"

namespace spool::broker {
namespace {

// The offsets of one queue that the group has not acknowledged.
std::vector<OffsetRange> unfinished(const Store& store, const Names& names, const Topic& topic,
                                    uint32_t queue) {
  const CursorState state =
      store.cursor({names.cursor, topic.queue(queue)}).value_or(CursorState());
  const uint64_t end = topic.queues[queue].end;
  std::vector<OffsetRange> ranges;
  ranges.reserve(state.acked.size() + 1);
  uint64_t next = state.floor;
  for (const OffsetRange& acked : state.acked)
    ranges.push_back({std::exchange(next, acked.end), acked.begin});
  if (next < end) ranges.push_back({next, end});
  return ranges;
}

// A topic that is not there is one without queues.
Result<Topic> topic_or_none(const Store& store, const std::string& name) {
  auto topic = store.topic(name);
  if (!topic && topic.error().code == Errc::not_found) return Topic();
  return topic;
}

Result<std::vector<OffsetRange>> dead_ranges(const Store& store, const Names& names) {
  SPOOL_ASSIGN(const Topic topic, topic_or_none(store, names.dead_topic));
  return topic.queues.empty() ? std::vector<OffsetRange>() : unfinished(store, names, topic, 0);
}

// Calls `visit(chunk, message)` for each until it returns false.
template <class Visit>
Result<void> for_each_dead_letter(const Store& store, const Names& names,
                                  std::span<const OffsetRange> ranges, const Visit& visit) {
  constexpr uint64_t kPerRead = 256;
  for (OffsetRange range : ranges) {
    while (range.begin < range.end) {
      SPOOL_ASSIGN(Page page,
                   store.read({names.dead_topic, 0}, range.begin,
                              {.max_messages = std::min(range.end - range.begin, kPerRead)}));
      range.begin = page.next_offset();
      const auto chunk =
          std::make_shared<const Chunk>(Chunk{.page = std::move(page), .copies = true});
      for (const MessageView& message : chunk->page) {
        SPOOL_ASSIGN(const bool more, visit(chunk, message));
        if (!more) return {};
      }
    }
  }
  return {};
}

Result<std::vector<OffsetRange>> choose(const Names& names, std::span<const OffsetRange> dead,
                                        std::vector<uint64_t> numbers) {
  std::ranges::sort(numbers);
  std::vector<OffsetRange> chosen;
  for (const uint64_t number : numbers) {
    const auto holder = std::ranges::upper_bound(dead, number, {}, &OffsetRange::end);
    if (holder == dead.end() || holder->begin > number) {
      return fail(Errc::not_found, "group ", quote(names.group), " has no dead letter ", number);
    }
    if (chosen.empty() || chosen.back().end < number) chosen.push_back({number, number});
    chosen.back().end = number + 1;
  }
  return chosen;
}

}  // namespace

Result<void> place_cursors(const Store& store, Batch& batch, const Names& names,
                           const std::string& topic, const Start& start) {
  SPOOL_ASSIGN(const Topic found, store.topic(topic));
  for (uint32_t index = 0; index < found.queues.size(); ++index) {
    const Cursor cursor{names.cursor, found.queue(index)};
    uint64_t floor =
        std::holds_alternative<Latest>(start) ? found.queues[index].end : found.queues[index].begin;
    if (const auto* const time = std::get_if<Timestamp>(&start)) {
      SPOOL_ASSIGN(floor, store.seek(cursor.queue, *time));
    }
    if (store.cursor(cursor)) {
      batch.reset_cursor(cursor, floor);
    } else {
      batch.create_cursor(cursor, floor);
    }
  }
  return {};
}

Result<void> change_topics(const Store& store, Batch& batch, const Names& names,
                           std::span<const std::string> from, std::span<const std::string> to,
                           const Start& start) {
  for (const std::string& name : to) {
    if (!std::ranges::binary_search(from, name))
      SPOOL_TRY(place_cursors(store, batch, names, name, start));
  }
  for (const std::string& name : from) {
    if (std::ranges::binary_search(to, name)) continue;
    SPOOL_TRY(Attempts::erase_all(store, batch, names.attempts_prefix, name));
    SPOOL_ASSIGN(const Topic topic, topic_or_none(store, name));
    for (uint32_t index = 0; index < topic.queues.size(); ++index) {
      // Made first, since the group may be about to make it for a queue that is new.
      batch.create_cursor({names.cursor, topic.queue(index)});
      batch.delete_cursor({names.cursor, topic.queue(index)});
    }
  }
  return {};
}

Result<void> drop_retries(const Store& store, Batch& batch, const Names& names) {
  if (store.topic(names.retry_topic)) batch.delete_topic(names.retry_topic);
  return Attempts::erase_all(store, batch, names.attempts_prefix, std::nullopt);
}

Result<void> count_unfinished(const Store& store, const Names& names, GroupInfo& info) {
  const auto add = [&](const std::string& name, uint64_t& total) -> Result<void> {
    SPOOL_ASSIGN(const Topic topic, topic_or_none(store, name));
    for (uint32_t queue = 0; queue < topic.queues.size(); ++queue) {
      for (const OffsetRange& range : unfinished(store, names, topic, queue))
        total += range.end - range.begin;
    }
    if (name == names.retry_topic) total += topic.timers;
    return {};
  };
  for (const std::string& topic : info.settings.topics) SPOOL_TRY(add(topic, info.lag));
  SPOOL_TRY(add(names.retry_topic, info.retrying));
  info.lag += info.retrying;  // Those that retry in place are in their own queues, and counted.
  SPOOL_TRY(add(names.dead_topic, info.dead));
  SPOOL_ASSIGN(const auto in_place, store.scan(names.attempts_prefix));
  info.retrying += in_place.size();
  return {};
}

Result<std::vector<DeadLetter>> list_dead_letters(const Store& store, const Names& names,
                                                  const DeadLetterQuery& query) {
  if (query.max == 0) return fail(Errc::invalid_argument, "max is 0");
  SPOOL_ASSIGN(auto ranges, dead_ranges(store, names));
  for (OffsetRange& range : ranges) range.begin = std::max(range.begin, query.from);
  std::vector<DeadLetter> letters;
  SPOOL_TRY(for_each_dead_letter(store, names, ranges,
                                 [&](const auto& chunk, const MessageView& message) {
                                   letters.push_back(Access::dead_letter(chunk, &message));
                                   return Result<bool>(letters.size() < query.max);
                                 }));
  return letters;
}

// In batches, each of which moves its letters whole.
Result<size_t> dispose_of_dead_letters(Store& store, const Names& names,
                                       const std::optional<std::vector<uint64_t>>& numbers,
                                       Disposal how) {
  SPOOL_ASSIGN(auto ranges, dead_ranges(store, names));
  if (numbers) {
    SPOOL_ASSIGN(ranges, choose(names, ranges, *numbers));
  }
  const Cursor dead{names.cursor, {names.dead_topic, 0}};
  const Cursor retries{names.cursor, {names.retry_topic, 0}};
  const size_t full_bytes = std::min(size_t{1} << 20, store.limits().max_batch_bytes / 2);
  Batch batch;
  const auto make_room = [&](size_t bytes) -> Result<void> {
    if (batch.bytes() == 0 || batch.bytes() + bytes <= full_bytes) return {};
    SPOOL_TRY(store.commit_async(batch));
    batch.clear();
    return {};
  };
  size_t count = 0;
  for (const OffsetRange& range : ranges) {
    count += range.end - range.begin;
    if (how == Disposal::resend) continue;
    SPOOL_TRY(make_room(0));
    batch.ack(dead, range);
  }
  const auto resend = [&](const auto& chunk, const MessageView& letter) -> Result<bool> {
    History history = History::of(*chunk, letter);
    history.attempts = 0;
    SPOOL_TRY(make_room(letter.body().size()));
    if (batch.bytes() == 0) {
      batch.create_topic(names.retry_topic, 1);
      batch.create_cursor(retries);
    }
    batch.append_copy(retries.queue, letter, history.encode());
    batch.ack(dead, {letter.offset(), letter.offset() + 1});
    return true;
  };
  if (how == Disposal::resend) SPOOL_TRY(for_each_dead_letter(store, names, ranges, resend));
  if (count != 0) SPOOL_TRY(store.commit(batch));
  return count;
}

}  // namespace spool::broker
