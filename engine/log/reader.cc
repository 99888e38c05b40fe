#include "log/reader.h"

#include <algorithm>

#include "io/error.h"

namespace spool::log {
namespace {

// Reading through a gap this small costs less than another request to the disk.
constexpr uint64_t kMaxGapBytes = uint64_t{32} << 10;

// How many records ahead of its checksum a record's first bytes are asked of memory.
constexpr size_t kCacheLookahead = 8;

void touch(const char* record, uint32_t bytes) {
  constexpr uint32_t kLineBytes = 64;
  for (uint32_t at = 0; at < std::min(bytes + kLineBytes - 1, 4 * kLineBytes); at += kLineBytes) {
    __builtin_prefetch(record + at);
  }
}

}  // namespace

std::shared_ptr<const Mapping> Reader::mapping(uint64_t base) {
  {
    const std::lock_guard lock(mutex_);
    if (const auto known = by_base_.find(base); known != by_base_.end()) {
      recent_.splice(recent_.begin(), recent_, known->second);
      return known->second->mapping;
    }
  }
  auto made =
      directory_.open_segment_file(base).and_then([](const auto& file) { return file->map(); });
  if (!made) return nullptr;
  std::shared_ptr<const Mapping> fresh = std::move(*made);

  std::shared_ptr<const Mapping> evicted;  // Unmapped after the lock is released.
  const std::lock_guard lock(mutex_);
  if (by_base_.contains(base)) return fresh;
  recent_.push_front({base, fresh});
  by_base_[base] = recent_.begin();
  if (recent_.size() > max_mappings_) {
    evicted = std::move(recent_.back().mapping);
    by_base_.erase(recent_.back().base);
    recent_.pop_back();
  }
  return fresh;
}

void Reader::unmap_all() {
  const std::lock_guard lock(mutex_);
  by_base_.clear();
  recent_.clear();
}

std::vector<Reader::Run> Reader::plan(std::span<const Location> locations, uint64_t max_bytes) {
  std::vector<Run> runs;
  Stretch stretch;
  Mapped segment{};
  uint64_t planned_bytes = 0;
  for (size_t i = 0; i < locations.size() && planned_bytes < max_bytes;) {
    const uint64_t begin = locations[i].position;
    if (!stretch.holds(begin)) {
      stretch = directory_.segment_at(begin).value_or(Stretch{});
      segment = {stretch.begin, mapping(stretch.begin)};
    }
    const size_t first = i;
    uint64_t end = locations[i].end();
    for (++i;
         i < locations.size() && locations[i].position < stretch.end &&
         locations[i].position <= end + kMaxGapBytes && end - begin < max_bytes - planned_bytes;
         ++i) {
      end = std::max(end, locations[i].end());
    }
    planned_bytes += end - begin;
    runs.push_back({first, i - first, {begin - segment.base, end - begin}, segment});
    if (segment.mapping && end - segment.base > segment.mapping->bytes().size()) {
      runs.back().segment.mapping = nullptr;
    }
  }
  return runs;
}

// Leaves a null record wherever a mapping failed.
Fetched Reader::gather(std::span<const Location> locations) {
  Fetched fetched;
  fetched.records.resize(locations.size());
  std::shared_ptr<const void> copies;
  const size_t older = ring_.copy(locations, fetched.records, copies);
  if (copies) fetched.owners.push_back(std::move(copies));

  // All reads are started before any is waited for.
  std::vector<Run> runs = plan(locations.first(older), UINT64_MAX);
  std::vector<Run*> absent;
  for (Run& run : runs) {
    if (!run.segment.mapping || run.segment.mapping->resident(run.range)) continue;
    run.segment.mapping->prefetch(run.range);
    absent.push_back(&run);
  }
  fetched.cold = !absent.empty();
  for (Run* run : absent) {
    if (!run->segment.mapping->load(run->range)) run->segment.mapping = nullptr;
  }

  for (const Run& run : runs) {
    const auto& [base, mapped] = run.segment;
    if (!mapped) continue;
    if (fetched.owners.empty() || fetched.owners.back() != mapped) fetched.owners.push_back(mapped);
    const char* const file = mapped->bytes().data();
    for (size_t i = run.first; i < run.first + run.count; ++i) {
      fetched.records[i] = file + (locations[i].position - base);
    }
  }
  return fetched;
}

// The slow way, for whatever a mapping could not give: its errors are the ones worth reporting.
Result<const char*> Reader::read_copy(Location location, Fetched& into) const {
  const auto stretch = directory_.segment_at(location.position);
  if (!stretch) return fail(directory_.damage_at(location.position, ""));
  SPOOL_ASSIGN(const auto file, directory_.open_segment_file(stretch->begin));
  SPOOL_ASSIGN(const uint64_t file_bytes, file->size());
  if (location.end() - stretch->begin > file_bytes) {
    return fail(directory_.damage_at(location.position, "the file is cut short"));
  }
  const uint64_t begin = io::round_down(location.position, kBlockBytes);
  const io::Buffer blocks(io::round_up(location.end(), kBlockBytes) - begin);
  SPOOL_TRY(file->read(begin - stretch->begin, blocks.span()));
  auto copy = std::make_shared<std::string>(
      blocks.view().substr(location.position - begin, location.bytes));
  into.owners.push_back(copy);
  return copy->data();
}

Fetched Reader::fetch(std::span<const Location> locations) {
  Fetched fetched = gather(locations);
  std::vector<const char*>& records = fetched.records;
  Stretch epoch;
  for (size_t i = 0; i < locations.size(); ++i) {
    if (const size_t ahead = i + kCacheLookahead; ahead < locations.size() && records[ahead]) {
      touch(records[ahead], locations[ahead].bytes);
    }
    const Location location = locations[i];
    if (!epoch.holds(location.position)) epoch = directory_.epoch_at(location.position);
    const uint64_t seed = record_seed(directory_.store_id(), epoch.epoch, location.position);
    const auto valid = [&](const char* bytes) {
      return location.bytes != 0 && verify_records({bytes, location.bytes}, seed) == location.bytes;
    };
    if (records[i] != nullptr && valid(records[i])) [[likely]]
      continue;

    // A mapping can show stale bytes that the file does not hold, so ask the file before giving up.
    auto copy = read_copy(location, fetched);
    if (copy && valid(*copy)) {
      records[i] = *copy;
      continue;
    }
    fetched.error = copy ? directory_.damage_at(location.position, "a record fails its checksum")
                         : copy.error();
    records.resize(i);
    break;
  }
  return fetched;
}

Fetched Reader::peek(Location location, bool from_file) {
  Fetched fetched = from_file ? Fetched() : gather({&location, 1});
  if (from_file || fetched.records[0] == nullptr) {
    const auto copy = read_copy(location, fetched);
    fetched.records.assign(copy ? 1 : 0, copy.value_or(nullptr));
    if (!copy) fetched.error = copy.error();
  }
  return fetched;
}

void Reader::prefetch(std::span<const Location> locations, uint64_t max_bytes) {
  for (const Run& run : plan(locations.first(ring_.count_older(locations)), max_bytes)) {
    if (run.segment.mapping) run.segment.mapping->prefetch(run.range);
  }
}

}  // namespace spool::log
