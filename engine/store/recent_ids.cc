#include "store/recent_ids.h"

namespace spool::store {
namespace {

constexpr int64_t kWindowMs = std::chrono::milliseconds(kIdWindow).count();

}  // namespace

// The topic is hashed into the seeds, because short inputs collide under seeds that are close.
std::pair<uint64_t, uint64_t> RecentIds::hashes(uint32_t topic, std::string_view id) const {
  const std::string_view scope(reinterpret_cast<const char*>(&topic), sizeof topic);
  return {io::hash(id, io::hash(scope, store_id_)), io::hash(id, io::hash(scope, ~store_id_))};
}

void RecentIds::push(const Entry& entry) {
  while (!entries_.empty() && (entries_.size() >= kRememberedIds ||
                               entries_.front().stored_ms <= entry.stored_ms - kWindowMs)) {
    const auto newest = by_hash_.find(entries_.front().hash);
    if (newest != by_hash_.end() && newest->second == dropped_) by_hash_.erase(newest);
    entries_.pop_front();
    ++dropped_;
  }
  by_hash_[entry.hash] = dropped_ + entries_.size();
  entries_.push_back(entry);
}

void RecentIds::add(log::Record record, uint64_t position) {
  const std::string_view id = record.id();
  if (id.empty()) return;
  const auto [hash, second_hash] = hashes(record.topic(), id);
  push({hash, second_hash, position, record.offset(), record.timestamp_ms(), record.queue(),
        record.is_timer() ? Kind::timer : Kind::message});
}

std::optional<size_t> RecentIds::index_of(uint32_t topic, std::string_view id) const {
  const auto [hash, second_hash] = hashes(topic, id);
  const auto found = by_hash_.find(hash);
  if (found == by_hash_.end()) return std::nullopt;
  const Entry& entry = entries_[found->second - dropped_];
  if (entry.second_hash != second_hash || entry.kind == Kind::forgotten) return std::nullopt;
  return found->second - dropped_;
}

void RecentIds::forget(uint32_t topic, std::string_view id, uint64_t position) {
  const std::optional<size_t> index = index_of(topic, id);
  if (index && entries_[*index].position == position) entries_[*index].kind = Kind::forgotten;
}

std::optional<Placement> RecentIds::find(uint32_t topic, std::string_view id, Timestamp now) const {
  const std::optional<size_t> index = index_of(topic, id);
  if (!index) return std::nullopt;
  const Entry& entry = entries_[*index];
  if (entry.stored_ms + kWindowMs <= now.time_since_epoch().count()) return std::nullopt;
  if (entry.kind == Kind::message) return Placement{entry.place, entry.position, entry.queue};
  return Placement{0, entry.position, entry.queue, false,
                   Timestamp(std::chrono::milliseconds(entry.place))};
}

void RecentIds::save(io::Encoder& out) const {
  out.number(entries_.size());
  for (const Entry& entry : entries_) out.fixed<Entry>(entry);
}

void RecentIds::restore(io::Decoder& in) {
  const uint64_t count = in.number();
  by_hash_.reserve(std::min<uint64_t>(count, kRememberedIds));
  for (uint64_t index = 0; index < count && in.ok(); ++index) {
    entries_.push_back(in.fixed<Entry>());
    entries_.back().stored_ms &= log::kMaxTimestampMs;
    by_hash_[entries_.back().hash] = index;
  }
}

}  // namespace spool::store
