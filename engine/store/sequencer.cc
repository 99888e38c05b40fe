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

bool names_topic(log::RecordType type) {
  return type != log::RecordType::put && type != log::RecordType::erase &&
         type != log::RecordType::client;
}

}  // namespace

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
  auto room = intake.await_room(lock, batch.bytes(), caller != Caller::never_waits);
  SPOOL_ASSIGN(const auto original, find_original(head_, batch));
  if (original) return Accepted{last_group_, *original, {.duplicate = true}};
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
    advance(batch, bindings, reservation.position, accepted.receipt.messages);
    lock.unlock();
    fill(reservation, batch, bindings, accepted.receipt.messages, now_ms);
    writer_.publish(reservation);
  }();
  accepted.group = reservation.group_number;
  accepted.location = {reservation.position, static_cast<uint32_t>(batch.bytes())};
  return accepted;
}

void Sequencer::advance(const Submission& batch, std::span<Binding> bindings, uint64_t position,
                        std::vector<Placement>& placements) {
  if (!batch.client.empty()) {
    SPOOL_ASSERT(head_.apply(client_record(batch), position));
    position += log::kChangeHeaderBytes + batch.client.size();
  }
  log::for_each_record(batch.records, position, [&](log::Record record, uint64_t at) {
    if (record.is_message()) {
      placements.push_back({bindings[record.topic()].state->ends[record.queue()]++, at});
      return;
    }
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
    if (record.is_message()) log::set_offset_and_time(at, (placement++)->offset, now_ms);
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
