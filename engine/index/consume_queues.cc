#include "index/consume_queues.h"

#include <algorithm>
#include <bit>

#include "io/error.h"
#include "log/scanner.h"

namespace spool::index {
namespace {

constexpr size_t kDoublings = 11;
constexpr uint64_t kMaxExtentBlocks = uint64_t{1} << kDoublings;
constexpr size_t kBlocksPerCall = 256;

// Extents hold 1, 2, 4, ... blocks, and from the twelfth on `kMaxExtentBlocks`.
size_t extent_of(uint64_t block) {
  if (block + 1 < kMaxExtentBlocks) return static_cast<size_t>(std::bit_width(block + 1)) - 1;
  return kDoublings - 1 + ((block + 1) / kMaxExtentBlocks);
}

uint64_t first_block_of(size_t extent) {
  if (extent <= kDoublings) return (uint64_t{1} << extent) - 1;
  return ((extent - kDoublings + 1) * kMaxExtentBlocks) - 1;
}

// Fills `blocks`, which start at number `first`, from the log at or after `position`.
Result<void> scan_log(const log::Directory& log, uint64_t position, QueueId id, uint64_t first,
                      std::span<Block> blocks) {
  const uint64_t begin = first * Block::kEntries;
  const uint64_t end = begin + (blocks.size() * Block::kEntries);
  log::Scanner scanner(log, log.segment_at(position).value_or(log::Stretch{}).begin, std::nullopt);
  for (uint64_t next = begin; next < end;) {
    SPOOL_ASSIGN(const auto group, scanner.next());
    if (!group)
      return fail(log.damage_at(scanner.stopped_at(), "the index cannot be remade from it"));
    log::for_each_record(
        group->records, group->records_position(), [&](log::Record record, uint64_t at) {
          if (record.is_message() && record.topic() == id.topic && record.queue() == id.queue &&
              record.offset() == next && next < end) {
            blocks[(next++ - begin) / Block::kEntries].set(record, at);
          }
        });
  }
  return {};
}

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

// Remakes the whole extent, since damage seldom stops at one block and each scan reads much log.
Result<void> ConsumeQueues::repair(BlockFile::Address wanted, std::span<Block> out) {
  const size_t extent = extent_of(wanted.block);
  const uint64_t first = first_block_of(extent);
  std::unique_lock lock(mutex_);
  const Queue* const queue = find(wanted.queue);
  if (queue == nullptr) return fail(Errc::not_found, "the topic was deleted");
  std::vector<Block> blocks(std::min(first_block_of(extent + 1), queue->written_blocks) - first);
  BlockFile::Address before{wanted.queue, first - 1};
  if (extent > 0) {
    before.slot = queue->extents[extent - 1].slot + (before.block - first_block_of(extent - 1));
  }
  lock.unlock();

  Block previous{};
  const bool anchored = extent > 0 && file_.read(before, {&previous, 1});
  SPOOL_TRY(scan_log(log_, anchored ? previous.positions.back() : 0, wanted.queue, first, blocks));
  const uint64_t skipped = wanted.block - first;
  std::ranges::copy(std::span(blocks).subspan(skipped, out.size()), out.begin());
  // If this fails the answer is still right, and the next read tries again.
  (void)file_.write({wanted.queue, first, wanted.slot - skipped}, blocks);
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
