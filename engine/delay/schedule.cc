#include "delay/schedule.h"

#include <algorithm>

#include "io/error.h"

namespace spool::delay {
namespace {

constexpr size_t kBytesPerFreshEntry = 256;  // Two maps' nodes, and the runs that they become.

}  // namespace

Schedule::Schedule(RunFolder folder, size_t buffer_bytes)
    : folder_(std::move(folder)),
      by_due_(folder_, buffer_bytes / kBytesPerFreshEntry),
      by_id_(folder_, buffer_bytes / kBytesPerFreshEntry) {}

uint64_t Schedule::id_hash(uint32_t topic, std::string_view id) const {
  return io::hash(id, folder_.store_id + topic);
}

void Schedule::add(log::Record timer, uint64_t position) {
  by_due_.insert({{timer.due_ms(), position}, timer.size(), timer.topic()});
  if (const std::string_view id = timer.id(); !id.empty()) {
    by_id_.insert({{id_hash(timer.topic(), id), position}, timer.size(), timer.topic()});
  }
  earliest_added_ = std::min(earliest_added_.load(), timer.due_ms());
}

void Schedule::end(const log::Change& release_or_cancel) {
  const log::Change& change = release_or_cancel;
  by_due_.erase({change.first, change.second});
  if (!change.name.empty()) by_id_.erase({id_hash(change.topic, change.name), change.second});
}

Result<std::vector<Entry>> Schedule::with_id(uint32_t topic, std::string_view id) const {
  const uint64_t hash = id_hash(topic, id);
  SPOOL_ASSIGN(SortedSet::Slice slice,
               watched(by_id_.scan({hash, 0}, {hash, UINT64_MAX}, SIZE_MAX)));
  std::erase_if(slice.entries, [&](const Entry& entry) { return entry.topic != topic; });
  return std::move(slice.entries);
}

Result<void> Schedule::write_out() {
  const std::lock_guard lock(upkeep_);
  if (closed_) return fail(Errc::closed, "the store is closed");
  return watched(by_due_.write_out().and_then([this] { return by_id_.write_out(); }));
}

Result<void> Schedule::merge_a_little() {
  const std::lock_guard lock(upkeep_);
  if (closed_) return fail(Errc::closed, "the store is closed");
  return watched((by_due_.merge_due() ? by_due_ : by_id_).merge_a_little());
}

std::vector<uint64_t> Schedule::save(io::Encoder& out) const {
  std::vector<uint64_t> run_ids;
  by_due_.save(out, run_ids);
  by_id_.save(out, run_ids);
  return run_ids;
}

// A failure only leaves a file for the next sweep.
void Schedule::sweep(std::vector<uint64_t> saved_run_ids) {
  const std::lock_guard lock(upkeep_);
  std::vector<uint64_t>& needed = saved_run_ids;
  by_due_.runs_in_use(needed);
  by_id_.runs_in_use(needed);
  for (const std::string& name :
       folder_.disk.list(folder_.path).value_or(std::vector<std::string>())) {
    const std::string path = concat(folder_.path, "/", name);
    if (name.ends_with(".run") &&
        std::ranges::none_of(needed, [&](uint64_t id) { return folder_.file(id) == path; })) {
      (void)folder_.disk.remove(path);
    }
  }
}

Result<Schedule::Saved> Schedule::load(io::Decoder& in) const {
  SPOOL_ASSIGN(auto by_due, by_due_.load(in));
  SPOOL_ASSIGN(auto by_id, by_id_.load(in));
  return Saved{std::move(by_due), std::move(by_id)};
}

void Schedule::adopt(Saved saved) {
  by_due_.adopt(std::move(saved.by_due));
  by_id_.adopt(std::move(saved.by_id));
}

void Schedule::close() {
  const std::lock_guard lock(upkeep_);
  closed_ = true;
}

}  // namespace spool::delay
