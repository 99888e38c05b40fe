#include "broker/lanes.h"

#include <algorithm>

#include "io/bytes.h"

namespace spool::broker {

Lanes::Lanes(Context& context, Journal& journal, const Names& names, const GroupSettings& settings,
             Selector selector, std::weak_ptr<Group> group)
    : store_(*context.store),
      read_ahead_(context.read_ahead),
      journal_(journal),
      names_(names),
      tags_(settings.tags),
      selector_(std::move(selector)),
      selects_(!selector_.matches_all()),
      group_(std::move(group)),
      owner_(group_.lock().get()) {
  for (const std::string& topic : settings.topics) sources_.push_back({topic, {}});
  sources_.push_back({names.retry_topic, {}});
}

Result<void> Lanes::add_lanes(uint32_t source, const Topic& topic) {
  std::vector<uint32_t>& numbers = sources_[source].lanes;
  while (numbers.size() < topic.queues.size()) {
    const Cursor cursor{names_.cursor, topic.queue(static_cast<uint32_t>(numbers.size()))};
    Lane lane;
    lane.retries = source + 1 == sources_.size();
    lane.topic = io::hash(topic.name);
    lane.old_end = refreshed_ ? 0 : topic.queues[cursor.queue.index].end;
    if (const auto stored = store_.cursor(cursor)) {
      lane.next = stored->floor;
      lane.acked.assign(stored->acked.rbegin(), stored->acked.rend());
    } else {
      // The queue is newer than the group, which therefore wants all of it.
      Batch batch;
      batch.create_cursor(cursor);
      SPOOL_TRY(journal_.commit(batch));
    }
    numbers.push_back(journal_.add_cursor(cursor));
    lanes_.push_back(std::move(lane));
  }
  return {};
}

Result<void> Lanes::refresh(std::vector<uint32_t>& woken) {
  for (uint32_t source = 0; source < sources_.size(); ++source) {
    const Result<Topic> topic = store_.topic(sources_[source].name);
    if (!topic && topic.error().code == Errc::not_found) continue;
    if (!topic) return fail(topic.error());
    SPOOL_TRY(add_lanes(source, *topic));
    for (size_t queue = 0; queue < topic->queues.size(); ++queue) {
      const uint32_t number = sources_[source].lanes[queue];
      Lane& lane = lanes_[number];
      lane.end = topic->queues[queue].end;
      if (lane.state != Lane::State::resting || lane.next >= lane.end) continue;
      lane.state = Lane::State::unloaded;
      woken.push_back(number);
    }
  }
  refreshed_ = true;
  return {};
}

bool Lanes::wanted(Lane& lane, const MessageView& message, uint64_t offset) const {
  while (!lane.acked.empty() && lane.acked.back().end <= offset) lane.acked.pop_back();
  if (!lane.acked.empty() && lane.acked.back().begin <= offset) return false;
  return !selects_ || lane.retries || selector_.matches(message);
}

// What the filter leaves out is acknowledged, or the cursor's floor could never pass it.
void Lanes::pass_to(uint32_t number, uint64_t offset) {
  Lane& lane = lanes_[number];
  if (offset > lane.next) journal_.ack(number, {std::exchange(lane.next, offset), offset});
}

bool Lanes::next_in_page(uint32_t number) {
  Lane& lane = lanes_[number];
  for (; lane.chunk && lane.index < lane.chunk->page.size(); ++lane.index) {
    const uint64_t offset = lane.head().offset();
    if (offset >= lane.end) return false;
    if (!wanted(lane, lane.head(), offset)) continue;
    pass_to(number, offset);
    return true;
  }
  return false;
}

Result<Page> Lanes::next_page(uint32_t number) {
  Lane& lane = lanes_[number];
  const Queue& queue = journal_.cursor(number).queue;
  // Every lane with a backlog holds two pages, so together they are bounded.
  const ReadOptions options{.tags = lane.retries ? "" : std::string_view(tags_),
                            .max_messages = std::clamp<size_t>((size_t{1} << 15) / size(), 2, 512),
                            .max_bytes = std::min(size_t{1} << 20, (size_t{8} << 20) / size())};
  const auto ahead = std::move(lane.ahead);
  SPOOL_ASSIGN(Page page, ahead && ahead->offset() == lane.next
                              ? ahead->take()
                              : store_.read(queue, lane.next, options));
  if (page.next_offset() < page.end_offset()) {
    lane.ahead = std::make_shared<ReadAhead::Request>(store_, queue, page.next_offset(), options);
    read_ahead_.add(lane.ahead);
  }
  return page;
}

Result<bool> Lanes::seek_head(uint32_t number) {
  Lane& lane = lanes_[number];
  while (!next_in_page(number)) {
    if (lane.chunk && lane.index < lane.chunk->page.size())
      return false;  // The rest is past the end.
    if (lane.chunk) pass_to(number, lane.chunk->page.next_offset());
    lane.chunk.reset();
    for (; !lane.acked.empty() && lane.acked.back().begin <= lane.next; lane.acked.pop_back()) {
      lane.next = std::max(lane.next, lane.acked.back().end);
    }
    if (lane.next >= lane.end) return false;

    SPOOL_ASSIGN(Page page, next_page(number));
    lane.chunk =
        std::make_shared<const Chunk>(Chunk{std::move(page), lane.retries, group_, owner_});
    lane.index = 0;
  }
  return true;
}

bool Lanes::old_messages_unread() const {
  return !refreshed_ ||
         std::ranges::any_of(lanes_, [](const Lane& lane) { return lane.next < lane.old_end; });
}

Result<std::shared_ptr<const Chunk>> Lanes::reread(uint32_t number, uint64_t offset) const {
  SPOOL_ASSIGN(Page page, store_.read(journal_.cursor(number).queue, offset, {.max_messages = 1}));
  SPOOL_ASSERT(page.size() == 1);
  return std::make_shared<const Chunk>(
      Chunk{std::move(page), lanes_[number].retries, group_, owner_});
}

}  // namespace spool::broker
