#include "store/state.h"

#include <algorithm>
#include <utility>

#include "io/error.h"
#include "store/checks.h"

namespace spool::store {

using log::RecordType;

const Acked* TopicState::cursor(std::string_view cursor_name, uint32_t queue) const {
  const auto named = cursors.find(cursor_name);
  if (named == cursors.end()) return nullptr;
  const auto found = named->second.find(queue);
  return found == named->second.end() ? nullptr : &found->second;
}

const TopicState* State::topic(uint32_t id) const {
  const auto found = topics_.find(id);
  return found == topics_.end() ? nullptr : &found->second;
}

TopicState* State::topic(uint32_t id) {
  return const_cast<TopicState*>(std::as_const(*this).topic(id));
}

TopicState* State::topic(std::string_view name) {
  const auto found = topic_ids_.find(name);
  return found == topic_ids_.end() ? nullptr : topic(found->second);
}

Result<const TopicState*> State::find(std::string_view topic_name) const {
  const auto found = topic_ids_.find(topic_name);
  if (found == topic_ids_.end()) return fail(no_topic(topic_name));
  return topic(found->second);
}

Result<const TopicState*> State::find(const Queue& queue) const {
  SPOOL_ASSIGN(const TopicState* const found, find(queue.topic));
  if (queue.index < found->ends.size()) return found;
  return fail(no_queue(queue.topic, queue.index, found->ends.size()));
}

Result<const Acked*> State::find(const Cursor& cursor) const {
  SPOOL_ASSIGN(const TopicState* const owner, find(cursor.queue));
  if (const Acked* const found = owner->cursor(cursor.name, cursor.queue.index)) return found;
  SPOOL_TRY(check_name("cursor name", cursor.name));
  return fail(no_cursor(cursor.name, cursor.queue.topic, cursor.queue.index));
}

size_t State::entry_bytes(std::string_view key, std::string_view value) {
  constexpr size_t kOverheadBytes = 64;  // So that the limit bounds memory for tiny entries too.
  return key.size() + value.size() + kOverheadBytes;
}

size_t State::table_bytes(std::string_view key) const {
  const auto found = table_.find(key);
  return found == table_.end() ? 0 : entry_bytes(key, found->second);
}

const std::deque<ClientBatch>* State::client(std::string_view name) const {
  const auto found = clients_.find(name);
  return found == clients_.end() ? nullptr : &found->second;
}

bool State::apply(const log::Change& change, uint64_t position) {
  switch (change.type) {
    case RecordType::put: set_entry(change.name, change.value); return true;
    case RecordType::erase: set_entry(change.name, std::nullopt); return true;
    case RecordType::client:
      return remember(change.name,
                      {change.first, {position, static_cast<uint32_t>(change.second)}});
    case RecordType::delay_levels: return set_levels(change.value);
    case RecordType::duplicate: return true;
    case RecordType::release_timer:
    case RecordType::cancel_timer: {
      // A deleted topic's timers are cancelled as they fall due.
      TopicState* const owner = topic(change.topic);
      if (owner == nullptr) return change.type == RecordType::cancel_timer;
      if (owner->timers == 0) return false;
      --owner->timers;
      return true;
    }
    default: return apply_to_topic(change);
  }
}

std::vector<std::chrono::milliseconds> State::default_levels() {
  using namespace std::chrono_literals;
  return {1s,   5s,   10s,  30s,  1min,  2min,  3min,  4min, 5min,
          6min, 7min, 8min, 9min, 10min, 20min, 30min, 1h,   2h};
}

std::vector<std::chrono::milliseconds> State::decode_levels(std::string_view value) {
  std::vector<std::chrono::milliseconds> levels;
  for (io::Decoder in(value); !in.rest().empty();) {
    if (!check_delay(levels.emplace_back(in.number())) || !in.ok()) return {};
  }
  return levels;
}

bool State::set_levels(std::string_view value) {
  auto levels = decode_levels(value);
  if (levels.empty()) return false;
  delay_levels_ = std::move(levels);
  return true;
}

bool State::apply_to_topic(const log::Change& change) {
  TopicState* const existing = topic(change.topic);
  if (change.type == RecordType::create_topic) {
    if (existing != nullptr) return existing->name == change.name;
    if (change.topic < next_topic_id_ || change.topic == UINT32_MAX || change.first == 0 ||
        change.first > kMaxQueues || !topic_ids_.emplace(change.name, change.topic).second) {
      return false;
    }
    topics_[change.topic] = {
        change.topic, std::string(change.name), std::vector<uint64_t>(change.first), 0, {}};
    next_topic_id_ = change.topic + 1;
    return true;
  }
  if (existing == nullptr) return false;
  if (change.type == RecordType::grow_topic) {
    if (change.first < existing->ends.size() || change.first > kMaxQueues) return false;
    existing->ends.resize(change.first);
    return true;
  }
  if (change.type == RecordType::delete_topic) {
    topic_ids_.erase(existing->name);
    topics_.erase(change.topic);
    return true;
  }
  return apply_to_cursor(*existing, change);
}

bool State::apply_to_cursor(TopicState& topic, const log::Change& change) {
  if (change.queue >= topic.ends.size() ||
      std::max(change.first, change.second) > topic.ends[change.queue]) {
    return false;
  }
  if (change.type == RecordType::create_cursor) {
    topic.cursors[std::string(change.name)].try_emplace(change.queue, Acked{change.first});
    return true;
  }
  const auto named = topic.cursors.find(change.name);
  if (named == topic.cursors.end()) return false;
  const auto cursor = named->second.find(change.queue);
  if (cursor == named->second.end()) return false;
  if (change.type == RecordType::ack) {
    cursor->second.add({change.first, change.second});
  } else if (change.type == RecordType::reset_cursor) {
    cursor->second = {change.first};
  } else {
    SPOOL_ASSERT(change.type == RecordType::delete_cursor);
    named->second.erase(cursor);
    if (named->second.empty()) topic.cursors.erase(named);
  }
  return true;
}

void State::set_entry(std::string_view key, std::optional<std::string_view> value) {
  auto entry = table_.lower_bound(key);
  if (entry != table_.end() && entry->first == key) {
    table_bytes_ -= entry_bytes(key, entry->second);
    entry = table_.erase(entry);
  }
  if (!value) return;
  table_.emplace_hint(entry, key, *value);
  table_bytes_ += entry_bytes(key, *value);
}

bool State::remember(std::string_view client_name, ClientBatch batch) {
  auto known = clients_.find(client_name);
  if (known == clients_.end()) {
    if (clients_.size() == Batch::kRememberedClients) {
      clients_.erase(std::ranges::min_element(
          clients_, {}, [](const auto& other) { return other.second.back().location.position; }));
    }
    known = clients_.try_emplace(std::string(client_name)).first;
  }
  std::deque<ClientBatch>& batches = known->second;
  if (!batches.empty() && batch.sequence <= batches.back().sequence) return false;
  if (batches.size() == Batch::kRememberedSequences) batches.pop_front();
  batches.push_back(batch);
  return true;
}

void State::save(io::Encoder& out) const {
  out.number(topics_.size());
  for (const auto& [id, topic] : topics_) {
    out.number(id);
    out.text(topic.name);
    out.number(topic.ends.size());
    for (const uint64_t end : topic.ends) out.number(end);
    out.number(topic.timers);
    out.number(topic.cursors.size());
    for (const auto& [name, queues] : topic.cursors) {
      out.text(name);
      out.number(queues.size());
      for (const auto& [queue, acked] : queues) {
        out.number(queue);
        out.number(acked.floor);
        out.number(acked.above.size());
        for (const auto& [begin, end] : acked.above) {
          out.number(begin);
          out.number(end);
        }
      }
    }
  }
  out.number(next_topic_id_);
  std::string levels;
  for (const auto level : delay_levels_)
    io::Encoder(levels).number(static_cast<uint64_t>(level.count()));
  out.text(levels);
  out.number(table_.size());
  for (const auto& [key, value] : table_) {
    out.text(key);
    out.text(value);
  }
  out.number(clients_.size());
  for (const auto& [name, batches] : clients_) {
    out.text(name);
    out.number(batches.size());
    for (const auto& [sequence, location] : batches) {
      out.number(sequence);
      out.number(location.position);
      out.number(location.bytes);
    }
  }
}

// Goes through `apply`, so that a checkpoint can say nothing that a log could not.
bool State::restore_topic(io::Decoder& in) {
  const auto id = static_cast<uint32_t>(in.number());
  const std::string_view topic_name = in.text();
  next_topic_id_ = 1;  // Topics come in any order.
  if (!apply({RecordType::create_topic, id, 0, in.number(), 0, topic_name}, 0)) return false;
  for (uint64_t& end : topic(id)->ends) end = in.number();
  topic(id)->timers = in.number();
  bool valid = true;
  for (uint64_t names = in.number(); names > 0 && in.ok(); --names) {
    const std::string_view name = in.text();
    for (uint64_t queues = in.number(); queues > 0 && in.ok(); --queues) {
      const auto queue = static_cast<uint32_t>(in.number());
      valid &= apply({RecordType::create_cursor, id, queue, in.number(), 0, name}, 0);
      for (uint64_t ranges = in.number(); ranges > 0 && in.ok(); --ranges) {
        valid &= apply({RecordType::ack, id, queue, in.number(), in.number(), name}, 0);
      }
    }
  }
  return valid;
}

std::optional<State> State::restore(io::Decoder& in) {
  State state;
  for (uint64_t topics = in.number(); topics > 0 && in.ok(); --topics) {
    if (!state.restore_topic(in)) in.reject();
  }
  state.next_topic_id_ = static_cast<uint32_t>(in.number());
  if (state.next_topic_id_ == 0 || std::ranges::any_of(state.topics_, [&](const auto& topic) {
        return topic.first >= state.next_topic_id_;
      })) {
    in.reject();
  }
  if (!state.set_levels(in.text())) in.reject();
  for (uint64_t entries = in.number(); entries > 0 && in.ok(); --entries) {
    const std::string_view key = in.text();
    state.set_entry(key, in.text());
  }
  for (uint64_t clients = in.number(); clients > 0 && in.ok(); --clients) {
    const std::string_view name = in.text();
    for (uint64_t batches = in.number(); batches > 0 && in.ok(); --batches) {
      const ClientBatch batch{in.number(), {in.number(), static_cast<uint32_t>(in.number())}};
      if (!state.remember(name, batch)) in.reject();
    }
  }
  if (!in.ok()) return std::nullopt;
  return state;
}

Error no_topic(std::string_view name) {
  if (auto checked = check_name("topic name", name); !checked) return checked.error();
  return {Errc::not_found, concat("there is no topic ", quote(name))};
}

Error no_queue(std::string_view topic, uint32_t index, std::optional<size_t> queues) {
  return {Errc::not_found, concat("topic ", quote(topic), " has no queue ", index,
                                  queues ? concat("; its queues are 0 to ", *queues - 1) : "")};
}

Error no_cursor(std::string_view name, std::string_view topic, uint32_t queue) {
  return {Errc::not_found, concat("there is no cursor ", quote(name), " on queue ", queue,
                                  " of topic ", quote(topic))};
}

Error past_end(std::string_view topic, uint32_t queue, uint64_t offset, uint64_t end) {
  return {Errc::out_of_range, concat("offset ", offset, " is past the end of queue ", queue,
                                     " of topic ", quote(topic), ", which is at ", end)};
}

}  // namespace spool::store
