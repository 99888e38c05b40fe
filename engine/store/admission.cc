#include "store/admission.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "io/error.h"
#include "store/checks.h"

namespace spool::store {
namespace {

using log::RecordType;

Result<void> check_expectations(const State& state, const Submission& batch) {
  for (const auto& [cursor, floor] : batch.floors) {
    SPOOL_ASSIGN(const Acked* const acked, state.find(cursor));
    if (acked->floor == floor) continue;
    return fail(Errc::conflict, "cursor ", quote(cursor.name), " on queue ", cursor.queue.index,
                " of topic ", quote(cursor.queue.topic), " has the floor ", acked->floor, ", not ",
                floor);
  }
  for (const auto& [key, value] : batch.values) {
    const auto entry = state.table().find(key);
    const bool present = entry != state.table().end();
    if (present ? value == entry->second : !value) continue;
    return fail(Errc::conflict, "the table's entry for ", quote(key),
                !present ? " is absent" : (value ? " has another value" : " is present"));
  }
  return {};
}

// Follows what a batch's earlier records would have done, as far as its later ones depend on it.
class Rehearsal {
 public:
  Rehearsal(const State& state, const Submission& batch, std::span<Binding> bindings)
      : state_(state),
        batch_(batch),
        bindings_(bindings),
        next_topic_id_(state.next_topic_id()),
        table_bytes_(state.table_bytes()),
        levels_(state.delay_levels().size()) {}

  Result<void> run() {
    for (size_t at = 0; at < batch_.records.size();) {
      const log::Record record(batch_.records.data() + at);
      at += record.size();
      if (record.is_change()) {
        SPOOL_TRY(change(record.change()));
      } else if (record.queue() >= bindings_[record.topic()].queues) [[unlikely]] {
        return fail(missing(record.topic(), record.queue()));
      } else if (record.is_timer()) {
        const Timing timing = Timing::of(record);
        if (timing.kind == Timing::level) SPOOL_TRY(check_level(timing.value, levels_));
      }
    }
    // A table that is over the limit, from a build with a higher one, may still shrink.
    if (table_bytes_ <= state_.table_bytes()) return {};
    return check_size("table with this batch", table_bytes_, kMaxTableBytes);
  }

 private:
  Error missing(uint32_t topic, uint32_t queue) const {
    const Binding& binding = bindings_[topic];
    const std::string& name = batch_.topics[topic];
    if (binding.deleted) return just_deleted(name);
    return binding.id == 0 ? no_topic(name) : no_queue(name, queue, binding.queues);
  }

  Result<void> change(const log::Change& change) {
    if (change.type == RecordType::put || change.type == RecordType::erase) {
      size_t& bytes =
          entries_.try_emplace(change.name, state_.table_bytes(change.name)).first->second;
      table_bytes_ -= bytes;
      bytes = change.type == RecordType::put ? State::entry_bytes(change.name, change.value) : 0;
      table_bytes_ += bytes;
      return {};
    }
    if (change.type == RecordType::delay_levels)
      levels_ = State::decode_levels(change.value).size();
    if (!names_topic(change.type)) return {};
    Binding& topic = bindings_[change.topic];
    if (change.type == RecordType::create_topic && topic.id == 0) {
      if (next_topic_id_ == UINT32_MAX) {
        return fail(Errc::too_large, "a store can create ", UINT32_MAX - 1, " topics in its life");
      }
      topic = {.id = next_topic_id_++, .queues = change.first};
    }
    if (change.queue >= topic.queues) return fail(missing(change.topic, change.queue));
    switch (change.type) {
      case RecordType::create_topic:
      case RecordType::duplicate: return {};
      case RecordType::grow_topic:
        if (change.first < topic.queues) {
          return fail(Errc::invalid_argument, "topic ", quote(batch_.topics[change.topic]), " has ",
                      topic.queues, " queues, and cannot shrink to ", change.first);
        }
        topic.queues = change.first;
        return {};
      case RecordType::delete_topic:
        topic.queues = 0;
        topic.deleted = true;
        return {};
      default: return change_cursor(topic.state, change);
    }
  }

  Result<void> change_cursor(const TopicState* topic, const log::Change& change) {
    const std::string& topic_name = batch_.topics[change.topic];
    const bool old_queue = topic != nullptr && change.queue < topic->ends.size();
    const uint64_t end = old_queue ? topic->ends[change.queue] : 0;
    if (const uint64_t highest = std::max(change.first, change.second); highest > end) {
      return fail(past_end(topic_name, change.queue, highest, end));
    }
    const std::tuple key(change.topic, change.queue, change.name);
    if (change.type == RecordType::create_cursor) {
      cursors_[key] = true;
      return {};
    }
    const auto changed = cursors_.find(key);
    const bool exists = changed != cursors_.end()
                            ? changed->second
                            : old_queue && topic->cursor(change.name, change.queue) != nullptr;
    if (!exists) return fail(no_cursor(change.name, topic_name, change.queue));
    if (change.type == RecordType::delete_cursor) cursors_[key] = false;
    return {};
  }

  const State& state_;
  const Submission& batch_;
  std::span<Binding> bindings_;
  uint32_t next_topic_id_;
  size_t table_bytes_;
  size_t levels_;
  std::map<std::string_view, size_t> entries_;  // The size of each that the batch touches.
  std::map<std::tuple<uint32_t, uint32_t, std::string_view>, bool> cursors_;  // Whether it exists.
};

}  // namespace

Error just_deleted(std::string_view topic) {
  return {Errc::invalid_argument,
          concat("the batch uses topic ", quote(topic), " after deleting it")};
}

Result<std::optional<log::Location>> find_original(const State& state, const Submission& batch) {
  const auto* const known = batch.client.empty() ? nullptr : state.client(batch.client);
  if (known == nullptr || batch.sequence > known->back().sequence) return std::nullopt;
  const auto found = std::ranges::lower_bound(*known, batch.sequence, {}, &ClientBatch::sequence);
  if (found->sequence == batch.sequence) return found->location;
  return fail(Errc::conflict, "client ", quote(batch.client), " has reached sequence ",
              known->back().sequence, ", and sequence ", batch.sequence,
              found == known->begin() ? " is not remembered" : " was never committed");
}

Result<void> admit(State& state, const Submission& batch, std::span<Binding> bindings) {
  SPOOL_TRY(check_expectations(state, batch));
  for (size_t i = 0; i < bindings.size(); ++i) {
    if (TopicState* const topic = state.topic(batch.topics[i])) {
      bindings[i] = {.id = topic->id, .queues = topic->ends.size(), .state = topic};
    }
  }
  for (size_t i = 0; i < batch.topic_ids.size(); ++i) {
    if (batch.topic_ids[i] == 0 || batch.topic_ids[i] == bindings[i].id) continue;
    return fail(Errc::not_found, "topic ", quote(batch.topics[i]),
                " was deleted during the commit");
  }
  SPOOL_TRY(Rehearsal(state, batch, bindings).run());
  for (size_t i = 0; i < batch.topic_ids.size(); ++i) batch.topic_ids[i] = bindings[i].id;
  return {};
}

}  // namespace spool::store
