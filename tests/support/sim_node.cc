#include "support/sim_node.h"

#include <algorithm>

namespace spool::test {
namespace {

constexpr size_t kSector = SimContent::kSectorBytes;

void edit(SimEntries::Names& names, const SimEntries::Names& change) {
  for (const auto& [name, node] : change) {
    if (node) {
      names[name] = node;
    } else {
      names.erase(name);
    }
  }
}

}  // namespace

uint64_t SimContent::write(uint64_t offset, std::span<const char> bytes) {
  const uint64_t end = offset + bytes.size();
  const uint64_t end_sector = (end + kSector - 1) / kSector;
  if (end > size()) {
    // Growing may move the bytes, which must not happen under a mapping.
    if (cache_.use_count() > 1) cache_ = std::make_shared<std::string>(*cache_);
    cache_->resize(end);
    stable_.resize(end_sector * kSector);
    settled_by_.resize(end_sector);
  }
  Change& change = unflushed_[++changes_];
  change.end = end;
  if (bytes.empty()) return changes_;

  std::ranges::copy(bytes, cache_->data() + offset);
  change.first_sector = offset / kSector;
  const size_t sector_bytes = (end_sector - change.first_sector) * kSector;
  change.sectors = cache_->substr(change.first_sector * kSector, sector_bytes);
  change.sectors.resize(sector_bytes);
  lost_.erase(lost_.lower_bound(change.first_sector), lost_.lower_bound(end_sector));
  return changes_;
}

SimContent::Changes SimContent::unflushed() const {
  Changes numbers;
  for (const auto& [number, change] : unflushed_) numbers.push_back(number);
  return numbers;
}

void SimContent::save_sector(uint64_t number, const Change& change, uint64_t index) {
  const uint64_t sector = change.first_sector + index;
  if (settled_by_[sector] > number) return;
  settled_by_[sector] = number;
  change.sectors.copy(&stable_[sector * kSector], kSector, index * kSector);
}

void SimContent::save(const Changes& changes) {
  for (const uint64_t number : changes) {
    const auto held = unflushed_.extract(number);
    if (held.empty()) continue;
    const Change& change = held.mapped();
    stable_size_ = std::max(stable_size_, change.end);
    for (size_t i = 0; i < change.sectors.size() / kSector; ++i) save_sector(number, change, i);
  }
}

void SimContent::lose(const Changes& changes) {
  for (const uint64_t number : changes) {
    const auto found = unflushed_.find(number);
    if (found == unflushed_.end()) continue;
    Change& change = found->second;
    for (size_t i = 0; i < change.sectors.size() / kSector; ++i) {
      const uint64_t sector = change.first_sector + i;
      settled_by_[sector] = std::max(settled_by_[sector], number);
      lost_.insert(sector);
    }
    change.sectors.clear();  // The file's size may yet be flushed.
  }
}

void SimContent::drop_cache(uint64_t offset) {
  const auto rewritten = [this](uint64_t sector) {
    return std::ranges::any_of(unflushed_, [&](const auto& entry) {
      const auto& [number, change] = entry;
      return number > settled_by_[sector] && sector >= change.first_sector &&
             sector < change.first_sector + (change.sectors.size() / kSector);
    });
  };
  for (auto sector = lost_.lower_bound(offset / kSector); sector != lost_.end();
       sector = lost_.erase(sector)) {
    const uint64_t at = *sector * kSector;
    if (!rewritten(*sector)) stable_.copy(cache_->data() + at, std::min(kSector, size() - at), at);
  }
}

void SimContent::flip_bit(uint64_t offset, unsigned bit) {
  for (char* byte : {&cache_->at(offset), &stable_.at(offset)}) {
    *byte = static_cast<char>(*byte ^ (1 << bit));
  }
}

void SimContent::cut_power(const Survives& survives) {
  if (unflushed_.empty() && lost_.empty()) return;
  for (const auto& [number, change] : unflushed_) {
    if (survives()) stable_size_ = std::max(stable_size_, change.end);
    for (size_t i = 0; i < change.sectors.size() / kSector; ++i) {
      if (survives()) save_sector(number, change, i);
    }
  }
  unflushed_.clear();
  lost_.clear();
  stable_.resize(stable_size_);
  cache_ = std::make_shared<std::string>(stable_);
  settled_by_.resize((stable_size_ + kSector - 1) / kSector);
  stable_.resize(settled_by_.size() * kSector);
}

void SimEntries::change(const Names& change) {
  unflushed_.push_back(change);
  edit(names_, change);
}

void SimEntries::flush() {
  stable_ = names_;
  unflushed_.clear();
}

void SimEntries::cut_power(const Survives& survives) {
  for (const Names& change : unflushed_) {
    if (survives()) edit(stable_, change);
  }
  unflushed_.clear();
  names_ = stable_;
}

}  // namespace spool::test
