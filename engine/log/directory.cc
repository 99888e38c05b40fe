#include "log/directory.h"

#include <algorithm>
#include <charconv>

#include "io/buffer.h"
#include "io/bytes.h"
#include "io/envelope.h"
#include "io/error.h"

namespace spool::log {
namespace {

constexpr std::string_view kSegmentMagic = "SPOOLSEG";
constexpr std::string_view kSuffix = ".seg";
constexpr size_t kNameDigits = 20;

}  // namespace

std::string Directory::segment_path(uint64_t base) const {
  const std::string digits = std::to_string(base);
  return concat(path_, "/", std::string(kNameDigits - digits.size(), '0'), digits, kSuffix);
}

std::optional<uint64_t> Directory::parse_segment_name(std::string_view name) {
  if (name.size() != kNameDigits + kSuffix.size() || !name.ends_with(kSuffix)) return std::nullopt;
  uint64_t base = 0;
  const auto [end, error] = std::from_chars(name.begin(), name.begin() + kNameDigits, base);
  if (error != std::errc() || end != name.begin() + kNameDigits || base % kBlockBytes != 0) {
    return std::nullopt;
  }
  return base;
}

Result<void> Directory::list() {
  SPOOL_ASSIGN(handle_, disk_.open(path_, Disk::Open::directory));
  SPOOL_ASSIGN(const auto names, disk_.list(path_));
  const std::lock_guard lock(mutex_);
  segments_.clear();
  for (const std::string& name : names) {
    if (const auto base = parse_segment_name(name)) segments_.push_back(*base);
  }
  std::ranges::sort(segments_);
  return {};
}

std::vector<uint64_t> Directory::segments() const {
  const std::lock_guard lock(mutex_);
  return segments_;
}

std::optional<Stretch> Directory::segment_at(uint64_t position) const {
  const std::lock_guard lock(mutex_);
  const auto next = std::ranges::upper_bound(segments_, position);
  if (next == segments_.begin()) return std::nullopt;
  return Stretch{.begin = *std::prev(next), .end = next == segments_.end() ? UINT64_MAX : *next};
}

Result<std::unique_ptr<File>> Directory::open_file(const std::string& path) const {
  return disk_.open(path, direct_ ? Disk::Open::direct : Disk::Open::existing);
}

Result<std::unique_ptr<File>> Directory::open_segment_file(uint64_t base) const {
  const std::string path = segment_path(base);
  auto file = open_file(path);
  if (!file && file.error().code == Errc::not_found)
    return fail(Errc::corrupt, path, " is missing");
  return file;
}

Result<Segment> Directory::open_segment(uint64_t base) const {
  SPOOL_ASSIGN(auto file, open_segment_file(base));
  const std::string& path = file->path();
  const io::Buffer block(kBlockBytes);
  SPOOL_ASSIGN(const size_t got, file->read(0, block.span()));
  SPOOL_ASSIGN(const auto header, io::unseal(kSegmentMagic, block.view().substr(0, got), path));
  if (header.store_id != store_id_) return fail(Errc::corrupt, path, " belongs to another store");
  const auto bytes = io::Decoder(header.payload).fixed<uint64_t>();
  if (bytes < kMinSegmentBytes || bytes > kMaxSegmentBytes || bytes % kBlockBytes != 0) {
    return fail(Errc::corrupt, path, " is damaged at offset 0: no segment has ", bytes, " bytes");
  }
  return Segment{.base = base, .bytes = bytes, .file = std::move(file)};
}

Result<void> Directory::remove_segments_after(uint64_t base) {
  const std::lock_guard lock(mutex_);
  if (segments_.back() == base) return {};
  for (; segments_.back() > base; segments_.pop_back()) {
    SPOOL_TRY(disk_.remove(segment_path(segments_.back())));
  }
  return flush();
}

Result<Segment> Directory::make_spare(uint64_t bytes) const {
  std::string payload;
  io::Encoder(payload).fixed<uint64_t>(bytes);
  const std::string header = io::seal(kSegmentMagic, {store_id_, payload});
  const auto make = [&]() -> Result<Segment> {
    SPOOL_ASSIGN(const auto fresh, disk_.open(spare_path(), Disk::Open::create));
    SPOOL_TRY(fresh->allocate(bytes));
    SPOOL_TRY(fresh->write(0, header, false));
    SPOOL_TRY(fresh->flush());
    fresh->drop_cache(0);  // Direct writes are cheapest into a file with no cached pages.
    SPOOL_ASSIGN(auto file, open_file(spare_path()));
    SPOOL_TRY(file->lock(false));
    return Segment{.bytes = bytes, .file = std::move(file)};
  };
  auto spare = make();
  // A failed allocation keeps what it got, which would leave the disk full for everyone.
  if (!spare) (void)remove_spare();
  return spare;
}

Result<void> Directory::name_spare(Segment& spare) {
  SPOOL_TRY(disk_.rename(spare_path(), segment_path(spare.base)));
  spare.file->renamed(segment_path(spare.base));
  SPOOL_TRY(flush());
  const std::lock_guard lock(mutex_);
  SPOOL_ASSERT(segments_.empty() || segments_.back() < spare.base);
  segments_.push_back(spare.base);
  return {};
}

Result<void> Directory::remove_spare() const { return disk_.remove(spare_path()); }

void Directory::note_epoch(Epoch epoch) {
  const std::lock_guard lock(mutex_);
  if (epochs_.empty() || epochs_.back().id != epoch.id) epochs_.push_back(epoch);
}

Stretch Directory::epoch_at(uint64_t position) const {
  const std::lock_guard lock(mutex_);
  const auto next = std::ranges::upper_bound(epochs_, position, {}, &Epoch::position);
  const uint64_t end = next == epochs_.end() ? UINT64_MAX : next->position;
  if (next == epochs_.begin()) return {.end = end};
  return {.begin = std::prev(next)->position, .end = end, .epoch = std::prev(next)->id};
}

Bookmark Directory::bookmark(uint64_t position, uint64_t last_group) const {
  const std::lock_guard lock(mutex_);
  return {.position = position,
          .last_group = last_group,
          .segments = {segments_.begin(), std::ranges::upper_bound(segments_, last_group)},
          .epochs = {epochs_.begin(),
                     std::ranges::upper_bound(epochs_, last_group, {}, &Epoch::position)}};
}

Error Directory::damage_at(uint64_t position, std::string_view what) const {
  const auto segment = segment_at(position);
  if (!segment) return {Errc::corrupt, concat(segment_path(0), " is missing")};
  return {Errc::corrupt, concat(segment_path(segment->begin), " is damaged at offset ",
                                position - segment->begin, ": ", what)};
}

}  // namespace spool::log
