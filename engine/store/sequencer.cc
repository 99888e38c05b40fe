#include "store/sequencer.h"

#include <algorithm>
#include <array>

#include "io/error.h"

namespace spool::store {
namespace {

log::Change client_record(const Submission& batch) {
  return {.type = log::RecordType::client,
          .first = batch.sequence,
          .second = batch.bytes(),
          .name = batch.client};
}

log::Intake::Claim claim_of(const Submission& batch) {
  using enum log::Intake::Claim;
  if (batch.messages == 0) return last;
  return batch.finishes_messages ? second : first;
}

Timestamp time_of(uint64_t ms) { return Timestamp(std::chrono::milliseconds(ms)); }

}  // namespace

void note_in_receipt(Receipt& receipt, log::Record record, uint64_t place, uint64_t position) {
  std::vector<Placement>& messages = receipt.messages;
  if (record.is_message()) {
    messages.push_back({place, position, record.queue()});
  } else if (record.is_timer()) {
    messages.push_back({0, position, record.queue(), false, time_of(place)});
  } else if (record.type() == log::RecordType::cancel_timer) {
    ++receipt.cancelled;
  } else if (record.type() == log::RecordType::duplicate) {
    const log::Change change = record.change();
    const auto is = [&](log::Original kind) {
      return change.name.starts_with(static_cast<char>(kind));
    };
    Placement original{change.first, change.second, change.queue};
    if (is(log::Original::timer)) original.due = time_of(std::exchange(original.offset, 0));
    if (is(log::Original::in_this_batch) && change.first < messages.size())
      original = messages[change.first];
    original.duplicate = true;
    messages.push_back(original);
  }
}

bool Sequencer::repeats(const Submission& batch) {
  const auto lock = writer_.intake().lock();
  return find_original(head_, batch).value_or(std::nullopt).has_value();
}

std::vector<uint32_t> Sequencer::topic_ids(std::span<const std::string> names) {
  std::vector<uint32_t> ids;
  ids.reserve(names.size());
  const auto lock = writer_.intake().lock();
  for (const std::string& name : names) {
    const TopicState* const topic = head_.topic(name);
    ids.push_back(topic == nullptr ? 0 : topic->id);
  }
  return ids;
}

// A time in the past counts as now, which keeps such timers in the order they were sent.
uint64_t Sequencer::due_ms(Timing timing, int64_t now_ms) const {
  const auto now = static_cast<uint64_t>(now_ms);
  if (timing.kind == Timing::due) return std::max(timing.value, now);
  if (timing.kind == Timing::delay) return now + timing.value;
  return now + static_cast<uint64_t>(head_.delay_levels()[timing.value - 1].count());
}

Result<Sequencer::Accepted> Sequencer::submit(const Submission& batch, Caller caller) {
  std::array<Binding, 2> few;
  std::vector<Binding> many(batch.topics.size() > few.size() ? batch.topics.size() : 0);
  const std::span<Binding> bindings =
      many.empty() ? std::span<Binding>(few).first(batch.topics.size()) : many;
  Accepted accepted;
  accepted.receipt.messages.reserve(batch.messages);

  log::Intake& intake = writer_.intake();
  auto lock = intake.lock();
  // A repeated batch needs no room, and must not be told that nothing was stored.
  auto room =
      intake.await_room(lock, {batch.bytes(), claim_of(batch)}, caller != Caller::never_waits);
  SPOOL_ASSIGN(const auto original, find_original(head_, batch));
  if (original) return Accepted{last_group_, last_end_, *original, {.duplicate = true}};
  SPOOL_TRY(room);
  SPOOL_TRY(admit(head_, batch, bindings));

  const int64_t now_ms =
      std::clamp<int64_t>(clock_.now().time_since_epoch().count(), 0, log::kMaxTimestampMs);
  const log::Intake::Reservation reservation =
      intake.reserve(lock, batch.bytes(), caller == Caller::waits_for_flush);
  // A reservation that is never published would stall the log for ever, so running out of memory
  // from here on ends the process; recovery then finds the batch absent.
  [&]() noexcept {
    last_group_ = reservation.group_number;
    last_end_ = reservation.position + batch.bytes();
    advance(batch, bindings, reservation.position, now_ms, accepted.receipt);
    lock.unlock();
    fill(reservation, batch, bindings, accepted.receipt.messages, now_ms);
    writer_.publish(reservation);
  }();
  accepted.group = reservation.group_number;
  accepted.end = reservation.position + batch.bytes();
  accepted.location = {reservation.position, static_cast<uint32_t>(batch.bytes())};
  return accepted;
}

void Sequencer::advance(const Submission& batch, std::span<Binding> bindings, uint64_t position,
                        int64_t now_ms, Receipt& receipt) {
  if (!batch.client.empty()) {
    SPOOL_ASSERT(head_.apply(client_record(batch), position));
    position += log::kChangeHeaderBytes + batch.client.size();
  }
  log::for_each_record(batch.records, position, [&](log::Record record, uint64_t at) {
    if (record.is_message()) {
      return note_in_receipt(receipt, record,
                             bindings[record.topic()].state->ends[record.queue()]++, at);
    }
    if (record.is_timer()) {
      ++bindings[record.topic()].state->timers;
      return note_in_receipt(receipt, record, due_ms(Timing::of(record), now_ms), at);
    }
    note_in_receipt(receipt, record, 0, at);
    log::Change change = record.change();
    if (names_topic(change.type)) change.topic = bindings[record.topic()].id;
    SPOOL_ASSERT(head_.apply(change, at));
    if (change.type == log::RecordType::create_topic) {
      bindings[record.topic()].state = head_.topic(change.topic);
    }
  });
}

void Sequencer::fill(const log::Intake::Reservation& reservation, const Submission& batch,
                     std::span<const Binding> bindings, std::span<const Placement> placements,
                     int64_t now_ms) const {
  std::string identity;
  if (!batch.client.empty()) log::encode_change(identity, client_record(batch));
  char* end = reservation.bytes;
  for (const std::string_view part : {std::string_view(identity), batch.records, batch.last_body}) {
    end += part.copy(end, part.size());
  }

  const Placement* placement = placements.data();
  for (char* at = reservation.bytes; at != end;) {
    const log::Record record(at);
    char* const next = at + record.size();
    if (!record.is_change()) {
      const auto due_ms = placement->due.value_or(Timestamp()).time_since_epoch().count();
      log::set_offset_and_time(
          at, record.is_timer() ? static_cast<uint64_t>(due_ms) : placement->offset, now_ms);
    }
    if (!record.is_change() || record.type() == log::RecordType::duplicate) ++placement;
    if (names_topic(record.type())) log::set_topic(at, bindings[record.topic()].id);
    if (next == end) log::set_ends_batch(at);
    at = next;
  }
  // A second pass, because hashing bytes just after patching them stalls the processor.
  const uint64_t seed = log::record_seed(store_id_, writer_.epoch(), reservation.position);
  for (char* at = reservation.bytes; at != end; at += log::Record(at).size()) {
    log::set_checksum(at, seed + static_cast<uint64_t>(at - reservation.bytes));
  }
}

}  // namespace spool::store
