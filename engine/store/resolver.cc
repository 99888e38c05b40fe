#include "store/resolver.h"

#include <algorithm>

#include "io/error.h"
#include "store/admission.h"
#include "store/checks.h"
#include "store/timer_records.h"

namespace spool::store {
namespace {

using log::RecordType;

uint64_t ms_of(Timestamp time) { return static_cast<uint64_t>(time.time_since_epoch().count()); }

}  // namespace

// One batch's records, resolved.
class Resolver::Rewrite {
 public:
  struct NewId {
    size_t append;  // Which of the batch's.
    bool timer;
  };

  Rewrite(const Resolver& resolver, const Submission& batch, std::span<const uint32_t> topic_ids)
      : resolver_(resolver), batch_(batch), topic_ids_(topic_ids), now_(resolver.clock_.now()) {}

  Result<void> run() {
    records.reserve(batch_.records.size());
    size_t appends = 0;
    for (size_t at = 0; at < batch_.records.size();) {
      const log::Record record(batch_.records.data() + at);
      const std::string_view bytes = batch_.records.substr(at, record.size());
      at += record.size();
      if (record.type() == RecordType::create_topic) created_.insert(record.topic());
      if (record.type() == RecordType::delete_topic) deleted_.insert(record.topic());
      if (record.type() == RecordType::cancel_timer) {
        SPOOL_TRY(cancel(record.change()));
      } else if (record.is_change() || !replace_duplicate(record, appends++)) {
        records += bytes;
        if (at > batch_.records.size()) last_body = batch_.last_body;
      }
    }
    return {};
  }

  std::string records;
  std::string_view last_body;
  std::map<std::pair<uint32_t, std::string_view>, NewId> new_ids;  // By the batch's topic index.
  std::unordered_set<uint64_t> ended;

 private:
  bool is_ended(uint64_t position) const {
    return ended.contains(position) || resolver_.ended_.contains(position);
  }

  std::optional<Placement> original_of(uint32_t topic, std::string_view id) const {
    const auto [begin, end] = resolver_.ids_.equal_range({topic, std::string(id)});
    const std::optional<Placement> found =
        begin != end ? std::prev(end)->second : resolver_.ledger_.find_id(topic, id, now_);
    // Cancelling frees the id; releasing does not.
    if (found &&
        (ended.contains(found->position) || resolver_.cancelled_.contains(found->position))) {
      return std::nullopt;
    }
    return found;
  }

  bool replace_duplicate(log::Record message, size_t append) {
    const std::string_view id = message.id();
    if (id.empty()) return false;
    log::Change note{.type = RecordType::duplicate, .topic = message.topic()};
    log::Original kind = log::Original::in_this_batch;
    if (const auto earlier = new_ids.find({message.topic(), id}); earlier != new_ids.end()) {
      note.first = earlier->second.append;
    } else if (const auto original = original_of(topic_ids_[message.topic()], id)) {
      kind = original->due ? log::Original::timer : log::Original::message;
      note.queue = original->queue;
      note.first = original->due ? ms_of(*original->due) : original->offset;
      note.second = original->position;
    } else {
      new_ids[{message.topic(), id}] = {append, message.is_timer()};
      return false;
    }
    const auto name = static_cast<char>(kind);
    note.name = {&name, 1};
    log::encode_change(records, note);
    return true;
  }

  void end_timer(uint32_t topic, std::string_view id, delay::Key timer) {
    if (is_ended(timer.position)) return;
    ended.insert(timer.position);
    log::encode_change(records,
                       {RecordType::cancel_timer, topic, 0, timer.major, timer.position, id});
  }

  Result<void> cancel(const log::Change& wanted) {
    const uint32_t topic = topic_ids_[wanted.topic];
    const bool by_id = wanted.second == 0;
    if (const auto added = new_ids.find({wanted.topic, wanted.name});
        added != new_ids.end() && added->second.timer) {
      return fail(Errc::invalid_argument, "the batch cancels the timer ", quote(wanted.name),
                  ", which it adds");
    }
    if (deleted_.contains(wanted.topic)) return fail(just_deleted(batch_.topics[wanted.topic]));
    if (topic == 0 && created_.contains(wanted.topic)) return {};
    if (topic == 0) return fail(no_topic(batch_.topics[wanted.topic]));

    const delay::Schedule& schedule = resolver_.ledger_.schedule();
    const delay::Key key{wanted.first, wanted.second};
    SPOOL_ASSIGN(
        const std::vector<delay::Entry> entries,
        by_id ? schedule.with_id(topic, wanted.name)
              : schedule.scan(key, key, 1).map([](const auto& slice) { return slice.entries; }));
    const TimerRecords timers = fetch_timers(resolver_.reader_, entries);
    for (size_t i = 0; i < entries.size(); ++i) {
      SPOOL_ASSIGN(const log::Record timer, Result<log::Record>(timers.records[i]));
      if (timer.topic() != topic || (by_id && timer.id() != wanted.name)) continue;
      end_timer(topic, timer.id(), {timer.due_ms(), entries[i].key.position});
    }
    const auto [begin, end] = resolver_.ids_.equal_range({topic, std::string(wanted.name)});
    for (auto flying = begin; flying != end; ++flying) {
      const Placement& placed = flying->second;
      if (placed.due) end_timer(topic, wanted.name, {ms_of(*placed.due), placed.position});
    }
    return {};
  }

  const Resolver& resolver_;
  const Submission& batch_;
  std::span<const uint32_t> topic_ids_;
  const Timestamp now_;
  std::unordered_set<uint32_t> created_;  // So far, by the batch's topic index.
  std::unordered_set<uint32_t> deleted_;
};

// A flight is dropped only once the ledger has it, so one or the other always does.
Resolver::Lock Resolver::lock() {
  Lock lock(mutex_);
  for (const uint64_t committed = ledger_.position();
       !flights_.empty() && flights_.front().end <= committed; flights_.pop_front()) {
    for (const Ids::iterator& id : flights_.front().ids) ids_.erase(id);
    for (const uint64_t position : flights_.front().ended) {
      ended_.erase(position);
      cancelled_.erase(position);
    }
  }
  return lock;
}

bool Resolver::ended(const Lock&, uint64_t position) const { return ended_.contains(position); }

Resolver::Flight& Resolver::add_flight(const Sequencer::Accepted& accepted,
                                       std::vector<uint64_t> ended) {
  ended_.insert(ended.begin(), ended.end());
  return flights_.emplace_back(Flight{accepted.location.end(), {}, std::move(ended)});
}

Result<Sequencer::Accepted> Resolver::submit_endings(const Lock&, const Submission& batch,
                                                     std::vector<uint64_t> positions) {
  SPOOL_ASSIGN(auto accepted, sequencer_.submit(batch, Sequencer::Caller::waits_for_room));
  add_flight(accepted, std::move(positions));
  return accepted;
}

Result<Sequencer::Accepted> Resolver::submit(const Submission& batch, Sequencer::Caller caller) {
  // The first outcome stands, though the batch might not resolve now as it did then.
  if (!batch.client.empty() && sequencer_.repeats(batch)) {
    return sequencer_.submit({.client = batch.client, .sequence = batch.sequence}, caller);
  }
  const Lock held = lock();
  std::vector<uint32_t> topic_ids = sequencer_.topic_ids(batch.topics);
  Rewrite rewrite(*this, batch, topic_ids);
  SPOOL_TRY(rewrite.run());
  Submission resolved = batch;
  resolved.records = rewrite.records;
  resolved.last_body = rewrite.last_body;
  resolved.topic_ids = topic_ids;
  SPOOL_TRY(check_size("batch", resolved.bytes(), max_batch_bytes_));

  // Writing on this thread, under this lock, would give each such batch a flush of its own.
  if (caller == Sequencer::Caller::waits_for_flush) caller = Sequencer::Caller::waits_for_room;
  SPOOL_ASSIGN(auto accepted, sequencer_.submit(resolved, caller));
  if (accepted.receipt.duplicate) return accepted;
  cancelled_.insert(rewrite.ended.begin(), rewrite.ended.end());
  Flight& flight = add_flight(accepted, {rewrite.ended.begin(), rewrite.ended.end()});
  for (const auto& [id, added] : rewrite.new_ids) {
    flight.ids.push_back(
        ids_.emplace(Id(topic_ids[id.first], id.second), accepted.receipt.messages[added.append]));
  }
  return accepted;
}

}  // namespace spool::store
