#include "log/recovery.h"

#include <algorithm>

#include "io/error.h"
#include "log/scanner.h"

namespace spool::log {
namespace {

constexpr size_t kChunkBytes = size_t{256} << 10;

// What lies past the last whole group.
struct Debris {
  uint64_t bytes = 0;    // In blocks that are not all zeros.
  uint64_t end = 0;      // The file offset past the last such block.
  uint64_t durable = 0;  // The most that any mark in it claims.
};

Result<Debris> survey(const Directory& directory, const Segment& segment, uint64_t offset) {
  const io::Buffer chunk(kChunkBytes);
  Debris debris;
  while (offset < segment.bytes) {
    SPOOL_ASSIGN(const auto data, segment.file->next_data(offset));
    if (!data) break;
    offset = io::round_down(*data, kBlockBytes);
    SPOOL_ASSIGN(const size_t got, segment.file->read(offset, chunk.span()));
    for (size_t at = 0; at < got; at += kBlockBytes) {
      const std::string_view block = chunk.view().substr(at, std::min(kBlockBytes, got - at));
      if (io::all_zero(block)) continue;
      debris.bytes += kBlockBytes;
      debris.end = offset + at + kBlockBytes;
      if (const auto mark = Mark::decode(block, directory.store_id(), segment.base + offset + at)) {
        debris.durable = std::max(debris.durable, mark->durable);
      }
    }
    offset += kChunkBytes;
  }
  return debris;
}

Result<void> erase(File& file, uint64_t begin, uint64_t end) {
  if (begin >= end) return {};
  const io::Buffer zeros(kChunkBytes);
  for (uint64_t at = begin; at < end; at += kChunkBytes) {
    SPOOL_TRY(file.write(at, zeros.span().first(std::min<uint64_t>(kChunkBytes, end - at)), false));
  }
  return file.flush();
}

// A copied store may be sparse, or may have lost its unused end. Writes must not be the first to
// find the disk full, so if the space cannot be had, the segment counts as filled.
Result<void> reallocate(const Directory& directory, Segment& segment, uint64_t position) {
  SPOOL_ASSIGN(const auto file,
               directory.disk().open(directory.segment_path(segment.base), Disk::Open::existing));
  auto allocated = file->allocate(segment.bytes);
  if (allocated || allocated.error().code != Errc::no_space) return allocated;
  segment.bytes = position - segment.base;
  return {};
}

Result<std::optional<Mark>> mark_at(const Directory& directory, uint64_t position) {
  const auto stretch = directory.segment_at(position);
  if (!stretch) return std::nullopt;
  SPOOL_ASSIGN(const Segment segment, directory.open_segment(stretch->begin));
  const io::Buffer block(kBlockBytes);
  SPOOL_TRY(segment.file->read(position - segment.base, block.span()));
  return Mark::decode(block.view(), directory.store_id(), position);
}

Error corruption(const Directory& directory, const Scanner& scanner, uint64_t durable) {
  std::string what = concat("the log breaks off here but was flushed up to position ", durable);
  // A lost segment looks just like a lost group from the one before it.
  if (scanner.stopped_at() == scanner.position()) {
    what += concat(" (or ", directory.segment_path(scanner.position()), " is missing)");
  }
  return directory.damage_at(scanner.stopped_at(), what);
}

Result<Tail> cut(Directory& directory, const Scanner& scanner, uint64_t known_durable) {
  Tail tail{.position = scanner.position()};
  if (known_durable > tail.position) return fail(corruption(directory, scanner, known_durable));
  const auto last = directory.segment_at(tail.position);
  if (!last) {
    if (directory.segments().empty()) return tail;
    return fail(directory.damage_at(tail.position, ""));
  }

  SPOOL_ASSIGN(Segment segment, directory.open_segment(last->begin));
  SPOOL_ASSIGN(const uint64_t file_bytes, segment.file->size());
  const uint64_t offset = tail.position - segment.base;
  if (std::min(file_bytes, segment.bytes) < offset) {
    return fail(directory.damage_at(segment.base + file_bytes, "the file is cut short"));
  }
  SPOOL_ASSIGN(const Debris debris, survey(directory, segment, offset));
  uint64_t durable = debris.durable;
  tail.discarded_bytes = debris.bytes;
  for (const uint64_t base : directory.segments()) {
    if (base <= segment.base) continue;
    SPOOL_ASSIGN(const Segment later, directory.open_segment(base));
    SPOOL_ASSIGN(const Debris more, survey(directory, later, kBlockBytes));
    durable = std::max(durable, more.durable);
    tail.discarded_bytes += more.bytes;
  }
  if (durable > tail.position) return fail(corruption(directory, scanner, durable));

  SPOOL_TRY(segment.file->lock(true));
  SPOOL_TRY(directory.remove_spare());
  SPOOL_TRY(directory.remove_segments_after(segment.base));
  SPOOL_TRY(erase(*segment.file, offset, debris.end));
  tail.segment_bytes = segment.bytes;
  SPOOL_TRY(reallocate(directory, segment, tail.position));
  tail.segment = std::move(segment);
  return tail;
}

}  // namespace

Result<void> settle(Directory& directory, const Witness& witness) {
  SPOOL_TRY(directory.list());
  const std::vector<uint64_t> segments = directory.segments();
  if (witness.durable() != 0 && !std::ranges::binary_search(segments, witness.newest_segment())) {
    return fail(Errc::corrupt, directory.segment_path(witness.newest_segment()), " is missing");
  }
  for (const uint64_t base : segments) {
    if (base < witness.newest_segment()) continue;
    SPOOL_ASSIGN(const auto file,
                 directory.disk().open(directory.segment_path(base), Disk::Open::existing));
    // A killed writer's direct writes can land after it has lost the directory's lock, but they
    // hold this one.
    SPOOL_TRY(file->lock(true));
    SPOOL_TRY(file->flush());
    // After a failed flush the cache shows bytes that the disk does not hold.
    file->drop_cache(witness.durable() > base ? witness.durable() - base : 0);
  }
  return directory.flush();
}

Result<void> confirm(const Directory& directory, const Witness& witness, const Bookmark& bookmark) {
  const std::vector<uint64_t> present = directory.segments();
  for (const uint64_t base : bookmark.segments) {
    if (std::ranges::binary_search(present, base)) continue;
    return fail(Errc::corrupt, directory.segment_path(base), " is missing");
  }
  const Epoch epoch = bookmark.epochs.back();
  SPOOL_ASSIGN(auto mark, mark_at(directory, bookmark.last_group));
  if (!mark && witness.durable() >= bookmark.position) {
    // One rotted mark need not cost the store: another of its epoch shows the same history.
    SPOOL_ASSIGN(mark, mark_at(directory, epoch.position));
  }
  if (mark && mark->epoch == epoch.id) return {};
  return fail(directory.damage_at(bookmark.last_group,
                                  "it does not hold what the checkpoint saw there (if log/ was "
                                  "restored from a copy, delete the file \"checkpoint\")"));
}

Result<Tail> recover(Directory& directory, const Bookmark& from, uint64_t known_durable,
                     const std::function<Result<void>(const GroupView&)>& apply) {
  for (const Epoch& known : from.epochs) directory.note_epoch(known);
  uint64_t epoch = from.epochs.empty() ? 0 : from.epochs.back().id;
  Scanner scanner(directory, from.position, epoch);
  while (true) {
    SPOOL_ASSIGN(const auto group, scanner.next());
    if (!group) break;
    epoch = group->epoch;
    directory.note_epoch({group->position, epoch});
    SPOOL_TRY(apply(*group));
  }
  SPOOL_ASSIGN(Tail tail, cut(directory, scanner, known_durable));
  tail.epoch = epoch;
  return tail;
}

}  // namespace spool::log
