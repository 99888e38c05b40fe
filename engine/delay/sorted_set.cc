#include "delay/sorted_set.h"

#include <algorithm>
#include <bit>

#include "io/error.h"
#include "io/process.h"

namespace spool::delay {
namespace {

constexpr size_t kFanIn = 4;
constexpr size_t kEntriesPerMergeStep = 1 << 15;

// Each run is an open file and a read in every search. Past this many, writing waits for merging.
constexpr size_t kMaxRuns = 24;

}  // namespace

void SortedSet::insert(const Entry& entry) {
  const std::lock_guard lock(mutex_);
  if (!entry.erases()) {
    floor_ = std::min(floor_, entry.key);
    lowest_inserted_ = std::min(lowest_inserted_, entry.key);
  }
  const size_t before = fresh_.size();
  const auto place = fresh_.try_emplace(fresh_.end(), entry.key, entry);  // Due times mostly rise.
  if (fresh_.size() == before) fresh_.erase(place);
  if (fresh_.size() < max_fresh_) return;

  std::vector<Entry> entries;
  entries.reserve(fresh_.size());
  for (const auto& [key, fresh] : fresh_) entries.push_back(fresh);
  fresh_.clear();
  unwritten_bytes_ += entries.size() * sizeof(Entry);
  runs_.push_back(std::make_shared<const Run>(io::random_id(), std::move(entries)));
}

Result<SortedSet::Slice> SortedSet::scan(Key first, Key last, size_t limit) const {
  Slice slice;
  std::unique_lock lock(mutex_);
  first = std::max(first, floor_);
  std::vector<Entry> fresh;
  for (auto at = fresh_.lower_bound(first); at != fresh_.end() && at->first <= last; ++at) {
    constexpr size_t kMinCopied = 64;
    if (fresh.size() >= std::max(limit, kMinCopied)) {
      last = fresh.back().key;
      slice.rest = last.next();
      break;
    }
    fresh.push_back(at->second);
  }
  Runs runs = runs_;
  lock.unlock();

  runs.push_back(std::make_shared<const Run>(0, std::move(fresh)));
  SPOOL_ASSIGN(Merger merger, Merger::over(runs, first));
  while (slice.entries.size() < limit) {
    SPOOL_ASSIGN(const std::optional<Entry> entry, merger.next(last));
    if (!entry) return slice;
    if (!entry->erases()) slice.entries.push_back(*entry);
  }
  slice.rest = slice.entries.back().key.next();
  return slice;
}

Result<std::vector<Entry>> SortedSet::front(uint64_t major, size_t limit) {
  std::unique_lock lock(mutex_);
  lowest_inserted_ = kLastKey;
  lock.unlock();
  std::vector<Entry> entries;
  // In growing steps, since often little or nothing is due.
  size_t step = 16;
  for (std::optional<Key> next = Key(); next && entries.size() < limit; step *= 4) {
    SPOOL_ASSIGN(const Slice slice, scan(*next, kLastKey, std::min(step, limit - entries.size())));
    step = std::min(step, limit);
    next = slice.rest;
    for (const Entry& entry : slice.entries) {
      entries.push_back(entry);
      if (entry.key.major <= major) continue;
      next.reset();
      break;
    }
  }
  lock.lock();
  floor_ = std::min(lowest_inserted_, entries.empty() ? kLastKey : entries.front().key);
  return entries;
}

// Call with the mutex held.
SortedSet::Runs SortedSet::merge_candidates() const {
  Runs written;
  std::map<int, Runs> tiers;
  uint64_t entries = 0;
  uint64_t erasures = 0;
  for (const std::shared_ptr<const Run>& run : runs_) {
    if (run->in_memory()) continue;
    written.push_back(run);
    entries += run->summary().entries;
    erasures += run->summary().erasures;
    tiers[static_cast<int>(std::bit_width(run->summary().entries / max_fresh_) + 1) / 2].push_back(
        run);
  }
  for (auto& [tier, runs] : tiers) {
    if (runs.size() >= kFanIn) return std::move(runs);
  }
  // An erasure and its twin are dead weight; this is when they make up half.
  if (written.size() > 1 && (erasures * 4 >= entries || written.size() > kMaxRuns)) return written;
  return {};
}

void SortedSet::replace(const Runs& old, std::shared_ptr<const Run> replacement) {
  const std::lock_guard lock(mutex_);
  std::erase_if(runs_, [&](const auto& run) { return std::ranges::count(old, run) != 0; });
  if (replacement->summary().entries != 0) runs_.push_back(std::move(replacement));
  merge_due_ = merge_ || !merge_candidates().empty();
}

Result<void> SortedSet::write_out() {
  std::unique_lock lock(mutex_);
  const Runs runs = runs_;
  lock.unlock();
  for (const std::shared_ptr<const Run>& run : runs) {
    if (!run->in_memory()) continue;
    SPOOL_ASSIGN(RunWriter writer, RunWriter::create(folder_, run->summary().id));
    for (const Entry& entry : run->memory()) SPOOL_TRY(writer.add(entry));
    SPOOL_ASSIGN(auto written, std::move(writer).finish(folder_));
    replace({run}, std::move(written));
    unwritten_bytes_ -= run->memory().size_bytes();
  }
  const auto crowded = [this] {
    const std::lock_guard counting(mutex_);
    return runs_.size() > kMaxRuns;
  };
  while (merge_due_ && crowded()) SPOOL_TRY(merge_a_little());
  return {};
}

Result<void> SortedSet::merge_a_little() {
  auto outcome = continue_merge();
  if (!outcome) {
    if (merge_) (void)folder_.disk.remove(folder_.file(merge_->id));
    merge_.reset();
    merge_due_ = false;  // Until the next run is written.
  }
  return outcome;
}

Result<void> SortedSet::continue_merge() {
  if (!merge_) {
    std::unique_lock lock(mutex_);
    Runs inputs = merge_candidates();
    merge_due_ = !inputs.empty();
    lock.unlock();
    if (inputs.empty()) return {};
    const uint64_t id = io::random_id();
    SPOOL_ASSIGN(Merger merger, Merger::over(inputs, {}));
    SPOOL_ASSIGN(RunWriter writer, RunWriter::create(folder_, id));
    merge_ = Merge{id, std::move(inputs), std::move(merger), std::move(writer)};
  }
  for (size_t done = 0; done < kEntriesPerMergeStep; ++done) {
    SPOOL_ASSIGN(const std::optional<Entry> entry, merge_->merger.next());
    if (entry) {
      SPOOL_TRY(merge_->writer.add(*entry));
      continue;
    }
    SPOOL_ASSIGN(auto merged, std::move(merge_->writer).finish(folder_));
    const Runs inputs = std::move(merge_->inputs);
    merge_.reset();
    replace(inputs, std::move(merged));
    break;
  }
  return {};
}

void SortedSet::runs_in_use(std::vector<uint64_t>& run_ids) const {
  const std::lock_guard lock(mutex_);
  for (const std::shared_ptr<const Run>& run : runs_) run_ids.push_back(run->summary().id);
  if (merge_) run_ids.push_back(merge_->id);
}

void SortedSet::save(io::Encoder& out, std::vector<uint64_t>& run_ids) const {
  const std::lock_guard lock(mutex_);
  out.fixed<Key>(floor_);
  out.number(fresh_.size());
  for (const auto& [key, entry] : fresh_) out.fixed<Entry>(entry);
  out.number(runs_.size());
  for (const std::shared_ptr<const Run>& run : runs_) {
    out.fixed<Run::Summary>(run->summary());
    run_ids.push_back(run->summary().id);
  }
}

Result<SortedSet::Saved> SortedSet::load(io::Decoder& in) const {
  Saved saved{.floor = in.fixed<Key>(), .fresh = {}, .runs = {}};
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left)
    saved.fresh.push_back(in.fixed<Entry>());
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left) {
    SPOOL_ASSIGN(auto run, Run::open(folder_, in.fixed<Run::Summary>()));
    saved.runs.push_back(std::move(run));
  }
  if (!in.ok()) return fail(Errc::corrupt, "the checkpoint's timers are malformed");
  return saved;
}

void SortedSet::adopt(Saved saved) {
  const std::lock_guard lock(mutex_);
  floor_ = saved.floor;
  fresh_.clear();
  for (const Entry& entry : saved.fresh) fresh_.emplace_hint(fresh_.end(), entry.key, entry);
  runs_ = std::move(saved.runs);
  merge_due_ = !merge_candidates().empty();
}

}  // namespace spool::delay
