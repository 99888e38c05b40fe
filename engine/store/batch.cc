#include "spool/batch.h"

#include <algorithm>

#include "io/error.h"
#include "log/directory.h"
#include "store/checks.h"
#include "store/draft.h"

namespace spool {
namespace {

using log::RecordType;
using store::Draft;

// Runs one of a batch's steps unless an earlier one failed, and remembers its failure.
template <class Step>
void attempt(Draft& draft, const Step& step) {
  if (draft.error) return;
  if (Result<void> done = step(); !done) draft.error = std::move(done.error());
}

Result<uint32_t> topic_index(Draft& draft, std::string_view name) {
  if (!draft.topics.empty() && draft.topics[draft.last_topic] == name) return draft.last_topic;
  if (const auto known = draft.topic_indexes.find(name); known != draft.topic_indexes.end()) {
    return draft.last_topic = known->second;
  }
  SPOOL_TRY(store::check_name("topic name", name));
  draft.last_topic = static_cast<uint32_t>(draft.topics.size());
  draft.topics.emplace_back(name);
  draft.topic_indexes.emplace(name, draft.last_topic);
  return draft.last_topic;
}

// A record has no room for a queue number that no topic can have.
Result<uint32_t> topic_index(Draft& draft, const Queue& queue) {
  SPOOL_ASSIGN(const uint32_t index, topic_index(draft, queue.topic));
  if (queue.index >= kMaxQueues) return fail(store::no_queue(queue.topic, queue.index, {}));
  return index;
}

void change_topic(Draft& draft, RecordType type, std::string_view name, uint32_t queues) {
  attempt(draft, [&]() -> Result<void> {
    SPOOL_ASSIGN(const uint32_t topic, topic_index(draft, name));
    if (type != RecordType::delete_topic) SPOOL_TRY(store::check_queue_count(queues));
    log::encode_change(draft.records, {.type = type,
                                       .topic = topic,
                                       .first = queues,
                                       .name = type == RecordType::create_topic ? name : ""});
    return {};
  });
}

void change_cursor(Draft& draft, RecordType type, const Cursor& cursor, uint64_t first,
                   uint64_t second) {
  attempt(draft, [&]() -> Result<void> {
    SPOOL_TRY(store::check_name("cursor name", cursor.name));
    SPOOL_ASSIGN(const uint32_t topic, topic_index(draft, cursor.queue));
    if (type == RecordType::ack && first > second) {
      return fail(Errc::invalid_argument, "the offsets from ", first, " to ", second,
                  " run backwards");
    }
    log::encode_change(draft.records,
                       {type, topic, cursor.queue.index, first, second, cursor.name});
    return {};
  });
}

void change_table(Draft& draft, RecordType type, std::string_view key, std::string_view value) {
  attempt(draft, [&]() -> Result<void> {
    SPOOL_TRY(store::check_size("table key", key.size(), kMaxKeyBytes));
    SPOOL_TRY(store::check_size("table value", value.size(), kMaxValueBytes));
    log::encode_change(draft.records, {.type = type, .name = key, .value = value});
    return {};
  });
}

void cancel_timers(Draft& draft, std::string_view topic_name, log::Change which) {
  attempt(draft, [&]() -> Result<void> {
    if (which.second == 0) SPOOL_TRY(store::check_name("id", which.name));
    SPOOL_ASSIGN(which.topic, topic_index(draft, topic_name));
    which.type = RecordType::cancel_timer;
    log::encode_change(draft.records, which);
    draft.unresolved = draft.cancels = true;
    return {};
  });
}

}  // namespace

size_t store::least_batch_bytes(const Message& message) {
  return log::message_bytes(message) +
         (is_delayed(message) ? log::kChangeHeaderBytes + message.id.size() : 0);
}

void store::draft_message_head(std::string& out, uint32_t topic, uint32_t queue,
                               const Message& message) {
  const size_t begin = out.size();
  log::encode_message_head(out, topic, queue, message);
  if (!is_delayed(message)) return;
  Timing timing{Timing::delay, static_cast<uint64_t>(message.delay.count())};
  if (message.delay_level != 0) timing = {Timing::level, message.delay_level};
  if (message.due) {
    timing = {Timing::due, static_cast<uint64_t>(
                               std::max(*message.due, Timestamp()).time_since_epoch().count())};
  }
  log::set_type(&out[begin], RecordType::timer);
  log::set_offset_and_time(&out[begin], timing.packed(), 0);
}

Batch::Batch() = default;
Batch::Batch(Batch&&) noexcept = default;
Batch& Batch::operator=(Batch&&) noexcept = default;
Batch::~Batch() = default;

Draft& Batch::draft() {
  if (!draft_) draft_ = std::make_unique<Draft>();
  return *draft_;
}

void Batch::append(const Queue& queue, const Message& message) {
  Draft& batch = draft();
  // The store's own limit on bodies is applied at the commit.
  batch.largest_body_bytes = std::max(batch.largest_body_bytes, message.body.size());
  attempt(batch, [&]() -> Result<void> {
    SPOOL_TRY(store::check_message(message, log::kMaxSegmentBytes));
    SPOOL_ASSIGN(const uint32_t topic, topic_index(batch, queue));
    store::draft_message_head(batch.records, topic, queue.index, message);
    batch.unresolved |= !message.id.empty();
    if (store::is_delayed(message)) {
      batch.largest_release_bytes =
          std::max(batch.largest_release_bytes, store::least_batch_bytes(message));
    }
    batch.records += message.body;
    ++batch.messages;
    return {};
  });
}

void Batch::append_copy(const Queue& queue, const MessageView& original,
                        std::string_view annotation, std::chrono::milliseconds delay) {
  const size_t largest_new_body = draft().largest_body_bytes;
  append(queue, {.body = original.body(),
                 .tag = original.tag(),
                 .key = original.key(),
                 .lookup_keys = original.lookup_keys(),
                 .properties = original.properties(),
                 .delay = delay,
                 .annotation = annotation});
  draft().largest_body_bytes = largest_new_body;
}

void Batch::cancel(std::string_view topic, std::string_view id) {
  cancel_timers(draft(), topic, {.name = id});
}

void Batch::cancel(std::string_view topic, const MessageView& timer) {
  const auto due_ms =
      static_cast<uint64_t>(timer.due().value_or(Timestamp()).time_since_epoch().count());
  cancel_timers(draft(), topic, {.first = due_ms, .second = timer.position()});
}

void Batch::set_delay_levels(std::span<const std::chrono::milliseconds> levels) {
  Draft& batch = draft();
  attempt(batch, [&]() -> Result<void> {
    if (levels.empty() || levels.size() > kMaxDelayLevels) {
      return fail(Errc::invalid_argument, "there are from 1 to ", kMaxDelayLevels,
                  " delay levels, not ", levels.size());
    }
    std::string value;
    for (const std::chrono::milliseconds level : levels) {
      SPOOL_TRY(store::check_delay(level));
      io::Encoder(value).number(static_cast<uint64_t>(level.count()));
    }
    log::encode_change(batch.records, {.type = RecordType::delay_levels, .value = value});
    return {};
  });
}

void Batch::create_topic(std::string_view name, uint32_t queues) {
  change_topic(draft(), RecordType::create_topic, name, queues);
}

void Batch::grow_topic(std::string_view name, uint32_t queues) {
  change_topic(draft(), RecordType::grow_topic, name, queues);
}

void Batch::delete_topic(std::string_view name) {
  change_topic(draft(), RecordType::delete_topic, name, 0);
}

void Batch::create_cursor(const Cursor& cursor, uint64_t floor) {
  change_cursor(draft(), RecordType::create_cursor, cursor, floor, 0);
}

void Batch::ack(const Cursor& cursor, OffsetRange offsets) {
  draft().acks = true;
  change_cursor(draft(), RecordType::ack, cursor, offsets.begin, offsets.end);
}

void Batch::reset_cursor(const Cursor& cursor, uint64_t floor) {
  change_cursor(draft(), RecordType::reset_cursor, cursor, floor, 0);
}

void Batch::delete_cursor(const Cursor& cursor) {
  change_cursor(draft(), RecordType::delete_cursor, cursor, 0, 0);
}

void Batch::put(std::string_view key, std::string_view value) {
  change_table(draft(), RecordType::put, key, value);
}

void Batch::erase(std::string_view key) { change_table(draft(), RecordType::erase, key, {}); }

void Batch::expect_floor(const Cursor& cursor, uint64_t floor) {
  draft().floors.push_back({cursor, floor});
}

void Batch::expect_value(std::string_view key, std::optional<std::string_view> value) {
  draft().values.push_back({std::string(key), std::optional<std::string>(value)});
}

void Batch::identify(std::string_view client, uint64_t sequence) {
  Draft& batch = draft();
  attempt(batch, [&] { return store::check_name("client name", client); });
  if (batch.error) return;
  batch.client = client;
  batch.sequence = sequence;
}

size_t Batch::messages() const { return draft_ ? draft_->messages : 0; }
size_t Batch::bytes() const { return draft_ ? draft_->submission().bytes() : 0; }

void Batch::clear() {
  if (!draft_) return;
  std::string records = std::move(draft_->records);
  records.clear();
  *draft_ = Draft();
  draft_->records = std::move(records);
}

}  // namespace spool
