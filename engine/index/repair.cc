#include "index/repair.h"

#include <algorithm>
#include <map>

#include "index/extents.h"
#include "io/error.h"
#include "log/scanner.h"

namespace spool::index {
namespace {

// A damaged extent as it is filled again.
struct Hole {
  BlockFile::Address next;
  uint64_t end_block = 0;
  uint64_t next_offset = 0;
  std::unique_ptr<Block> block{};
};

class Repair {
 public:
  Repair(BlockFile& file, BlockFile::Address wanted, std::span<Block> out)
      : file_(file), wanted_(wanted), out_(out) {}

  void survey(const Layout& layout, std::span<Block> scratch) {
    uint64_t last_intact = 0;  // The position of the queue's last message before this extent.
    for (size_t extent = 0; first_block_of(extent) < layout.blocks; ++extent) {
      const uint64_t first = first_block_of(extent);
      const uint64_t end = std::min(first_block_of(extent + 1), layout.blocks);
      const BlockFile::Address address{layout.id, first, layout.slots[extent]};
      const bool asked_for =
          layout.id.packed() == wanted_.queue.packed() && extent == extent_of(wanted_.block);
      if (!asked_for && file_.read(address, scratch.first(end - first))) {
        last_intact = scratch[end - first - 1].positions.back();
        continue;
      }
      holes_[{layout.id.packed(), extent}] = {address, end, first * Block::kEntries};
      start_ = std::min(start_, last_intact);
    }
  }

  Result<void> scan(const log::Directory& log) {
    std::optional<Error> obstacle;
    // Damage in one segment of the log need not stop what lies in the others.
    for (const uint64_t base : log.segments()) {
      const uint64_t end = log.segment_at(base).value_or(log::Stretch{}).end;
      for (log::Scanner scanner(log, base, std::nullopt);
           end > start_ && !holes_.empty() && scanner.position() < end;) {
        const auto group = scanner.next();
        if (!group || !*group) {
          if (!obstacle)
            obstacle =
                group ? log.damage_at(scanner.stopped_at(), "the index cannot be remade from it")
                      : group.error();
          break;
        }
        log::for_each_record(
            (*group)->records, (*group)->records_position(),
            [this](log::Record record, uint64_t position) { take(record, position); });
      }
    }
    if (delivered_ == out_.size()) return {};
    return fail(
        obstacle.value_or(Error{Errc::corrupt, "the log lacks messages that the index counts"}));
  }

 private:
  void take(log::Record record, uint64_t position) {
    if (!record.is_message()) return;
    const QueueId id{record.topic(), record.queue()};
    const auto found = holes_.find({id.packed(), extent_of(record.offset() / Block::kEntries)});
    if (found == holes_.end() || found->second.next_offset != record.offset()) return;
    Hole& hole = found->second;
    if (!hole.block) hole.block = std::make_unique<Block>();
    hole.block->set(record, position);
    if (++hole.next_offset % Block::kEntries != 0) return;

    if (id.packed() == wanted_.queue.packed() && hole.next.block - wanted_.block < out_.size()) {
      out_[hole.next.block - wanted_.block] = *hole.block;
      ++delivered_;
    }
    (void)file_.write(hole.next, {hole.block.get(), 1});  // If it fails, the next read tries again.
    hole.block.reset();
    ++hole.next.slot;
    if (++hole.next.block == hole.end_block) holes_.erase(found);
  }

  BlockFile& file_;
  const BlockFile::Address wanted_;
  const std::span<Block> out_;
  size_t delivered_ = 0;
  std::map<std::pair<uint64_t, size_t>, Hole> holes_;  // By queue and extent.
  uint64_t start_ = UINT64_MAX;
};

}  // namespace

Result<void> repair(const log::Directory& log, BlockFile& file, std::span<const Layout> layouts,
                    BlockFile::Address wanted, std::span<Block> out) {
  Repair repair(file, wanted, out);
  std::vector<Block> scratch(kMaxExtentBlocks);
  for (const Layout& layout : layouts) repair.survey(layout, scratch);
  return repair.scan(log);
}

}  // namespace spool::index
