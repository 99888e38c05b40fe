#include "index/consume_queues.h"

#include <algorithm>

#include "index/extents.h"
#include "index/repair.h"
#include "io/error.h"

namespace spool::index {
namespace {

constexpr size_t kBlocksPerCall = 256;

}  // namespace

ConsumeQueues::ConsumeQueues(const log::Directory& log, const std::string& directory)
    : log_(log), file_(log.disk(), directory, log.store_id()) {}

void ConsumeQueues::Appender::append(log::Record message, uint64_t position) {
  if (topic_ == nullptr || topic_id_ != message.topic()) {
    topic_id_ = message.topic();
    topic_ = &queues_.topics_[topic_id_];
  }
  if (topic_->size() <= message.queue()) topic_->resize(message.queue() + 1);
  std::shared_ptr<Queue>& queue = (*topic_)[message.queue()];
  if (!queue) {
    queue = std::make_shared<Queue>();
    queue->id = {topic_id_, message.queue()};
  }
  SPOOL_ASSERT(message.offset() == queue->count);
  if (queue->count % Block::kEntries == 0) queue->blocks.push_back(std::make_unique<Block>());
  queue->blocks.back()->set(message, position);
  if (++queue->count % Block::kEntries == 0) queues_.block_filled(queue);
}

void ConsumeQueues::Appender::drop_topic(uint32_t topic) {
  topic_ = nullptr;
  queues_.topics_.erase(topic);
}

void ConsumeQueues::block_filled(const std::shared_ptr<Queue>& queue) {
  const uint64_t block = queue->full_blocks() - 1;
  const size_t number = extent_of(block);
  if (number == queue->extents.size()) {
    queue->extents.push_back({.slot = allocated_slots_});
    allocated_slots_ += first_block_of(number + 1) - block;
  }
  Extent& extent = queue->extents.back();
  extent.newest_ms = std::max(extent.newest_ms, queue->blocks.back()->newest_ms);
  filled_slots_ = std::max(filled_slots_, extent.slot + (block - first_block_of(number)) + 1);
  ++unwritten_blocks_;
  if (!std::exchange(queue->dirty, true)) dirty_.push_back(queue);
}

ConsumeQueues::Queue* ConsumeQueues::find(QueueId id) const {
  const auto topic = topics_.find(id.topic);
  if (topic == topics_.end() || id.queue >= topic->second.size()) return nullptr;
  return topic->second[id.queue].get();
}

Result<std::span<Block>> ConsumeQueues::load(QueueId id, uint64_t first, std::span<Block> out) {
  std::unique_lock lock(mutex_);
  const Queue* const queue = find(id);
  if (queue == nullptr) return out.first(0);
  if (first >= queue->written_blocks) {
    size_t filled = 0;
    for (uint64_t i = first - queue->written_blocks;
         i < queue->blocks.size() && filled < out.size(); ++i) {
      out[filled++] = *queue->blocks[i];
    }
    return out.first(filled);
  }
  const size_t extent = extent_of(first);
  const BlockFile::Address address{id, first,
                                   queue->extents[extent].slot + (first - first_block_of(extent))};
  out = out.first(
      std::min({first + out.size(), first_block_of(extent + 1), queue->written_blocks}) - first);
  lock.unlock();
  if (auto read = file_.read(address, out); !read) {
    if (read.error().code == Errc::closed) return fail(read.error());
    SPOOL_TRY(repair(address, out));
  }
  return out;
}

// Damage seldom stops at one block, and each look at the log is long, so all of it is mended at
// once.
Result<void> ConsumeQueues::repair(BlockFile::Address wanted, std::span<Block> out) {
  const std::lock_guard repairing(repairing_);
  if (file_.read(wanted, out)) return {};  // Another reader got here first.
  std::vector<Layout> layouts;
  std::unique_lock lock(mutex_);
  if (find(wanted.queue) == nullptr) return fail(Errc::not_found, "the topic was deleted");
  for (const auto& [id, topic] : topics_) {
    for (const std::shared_ptr<Queue>& queue : topic) {
      if (!queue || queue->written_blocks == 0) continue;
      layouts.push_back({queue->id, queue->written_blocks, {}});
      for (const Extent& extent : queue->extents) layouts.back().slots.push_back(extent.slot);
    }
  }
  lock.unlock();
  SPOOL_TRY(index::repair(log_, file_, layouts, wanted, out));
  ++repairs_;
  return {};
}

Result<uint64_t> ConsumeQueues::offset_near(QueueId id, int64_t time_ms) {
  std::unique_lock lock(mutex_);
  const Queue* const queue = find(id);
  if (queue == nullptr) return 0;
  // Not a binary search: the clock may have stepped back.
  const auto extent = std::ranges::find_if(
      queue->extents, [&](const Extent& candidate) { return candidate.newest_ms >= time_ms; });
  if (extent == queue->extents.end()) return queue->full_blocks() * Block::kEntries;
  uint64_t number = first_block_of(static_cast<size_t>(extent - queue->extents.begin()));
  lock.unlock();

  std::vector<Block> scratch(kBlocksPerCall);
  while (true) {
    SPOOL_ASSIGN(const auto blocks, load(id, number, scratch));
    const auto hit = std::ranges::find_if(
        blocks, [&](const Block& block) { return block.newest_ms >= time_ms; });
    number += static_cast<uint64_t>(hit - blocks.begin());
    if (hit != blocks.end() || blocks.empty()) return number * Block::kEntries;
  }
}

Result<void> ConsumeQueues::write_queue(Queue& queue, std::vector<Block>& scratch) {
  std::unique_lock lock(mutex_);
  queue.dirty = false;
  const uint64_t first = queue.written_blocks;
  const uint64_t end = queue.full_blocks();
  Result<void> outcome;
  uint64_t next = first;
  while (next < end) {
    const size_t extent = extent_of(next);
    const BlockFile::Address address{queue.id, next,
                                     queue.extents[extent].slot + (next - first_block_of(extent))};
    const uint64_t stop = std::min({end, first_block_of(extent + 1), next + kBlocksPerCall});
    scratch.clear();
    for (uint64_t block = next; block < stop; ++block)
      scratch.push_back(*queue.blocks[block - first]);
    lock.unlock();
    outcome = file_.write(address, scratch);
    lock.lock();
    if (!outcome) break;
    next = stop;
  }
  queue.blocks.erase(queue.blocks.begin(),
                     queue.blocks.begin() + static_cast<ptrdiff_t>(next - first));
  if (queue.blocks.capacity() > kBlocksPerCall) queue.blocks.shrink_to_fit();
  queue.written_blocks = next;
  unwritten_blocks_ -= next - first;
  return outcome;
}

Result<void> ConsumeQueues::write_out() {
  const std::lock_guard writing(writing_);
  std::unique_lock lock(mutex_);
  const std::vector<std::shared_ptr<Queue>> queues = std::exchange(dirty_, {});
  lock.unlock();

  std::vector<Block> scratch;
  for (auto queue = queues.begin(); queue != queues.end(); ++queue) {
    auto written = write_queue(**queue, scratch);
    if (written) continue;
    lock.lock();
    if (std::exchange((*queue)->dirty, true)) ++queue;  // It is back on the list already.
    dirty_.insert(dirty_.end(), queue, queues.end());
    return written;
  }
  return {};
}

Result<void> ConsumeQueues::flush() {
  SPOOL_TRY(write_out());
  return file_.flush();
}

void ConsumeQueues::save(io::Encoder& out) const {
  const std::lock_guard lock(mutex_);
  out.fixed<uint64_t>(file_.generation());
  out.number(allocated_slots_);
  out.number(filled_slots_);
  for (const auto& [id, topic] : topics_) {
    for (const std::shared_ptr<Queue>& queue : topic) {
      if (!queue) continue;

      for (const Extent& extent : queue->extents) {
        out.number(extent.slot);
        out.fixed<int64_t>(extent.newest_ms);
      }
      const size_t partial = queue->count % Block::kEntries;
      if (partial == 0) continue;
      const Block& last = *queue->blocks.back();
      out.fixed<int64_t>(last.newest_ms);
      out.raw(last.tag_hashes.data(), partial * sizeof last.tag_hashes[0]);
      out.raw(last.sizes.data(), partial * sizeof last.sizes[0]);
      out.raw(last.positions.data(), partial * sizeof last.positions[0]);
    }
  }
}

Result<void> ConsumeQueues::restore(io::Decoder& in, std::vector<Length> lengths) {
  std::ranges::sort(lengths, {}, [](const Length& length) { return length.id.packed(); });
  const auto generation = in.fixed<uint64_t>();
  const uint64_t allocated_slots = in.number();
  const uint64_t filled_slots = in.number();
  std::map<uint32_t, Topic> topics;
  for (const auto& [id, count] : lengths) {
    auto queue = std::make_shared<Queue>();
    queue->count = count;
    queue->id = id;
    queue->written_blocks = queue->full_blocks();
    while (in.ok() && first_block_of(queue->extents.size()) < queue->written_blocks) {
      queue->extents.push_back({in.number(), in.fixed<int64_t>()});
    }
    if (const size_t partial = count % Block::kEntries; partial != 0) {
      Block& last = *queue->blocks.emplace_back(std::make_unique<Block>());
      last.newest_ms = in.fixed<int64_t>();
      for (auto& hash : std::span(last.tag_hashes).first(partial)) hash = in.fixed<uint16_t>();
      for (auto& size : std::span(last.sizes).first(partial)) size = in.fixed<uint32_t>();
      for (auto& position : std::span(last.positions).first(partial))
        position = in.fixed<uint64_t>();
    }

    if (!in.ok()) break;
    Topic& topic = topics[id.topic];
    topic.resize(id.queue + 1);
    topic.back() = std::move(queue);
  }
  if (!in.ok() || !in.rest().empty())
    return fail(Errc::corrupt, "the checkpoint's consume queues are malformed");
  SPOOL_TRY(file_.adopt(generation, filled_slots));

  const std::lock_guard lock(mutex_);
  topics_ = std::move(topics);
  allocated_slots_ = allocated_slots;
  filled_slots_ = filled_slots;
  return {};
}

}  // namespace spool::index
