#include "store/ledger.h"

#include <algorithm>

#include "io/error.h"

namespace spool::store {

Result<void> Ledger::apply(const log::GroupView& group) {
  Alarms raised;
  {
    const std::lock_guard lock(mutex_);
    index::ConsumeQueues::Appender index(queues_);
    TopicState* topic = nullptr;
    for (size_t at = 0; at < group.records.size();) {
      const log::Record record(group.records.data() + at);
      const uint64_t position = group.records_position() + at;
      at += record.size();
      bool valid = at < group.records.size() || record.ends_batch();
      if (record.is_message()) {
        if (topic == nullptr || topic->id != record.topic()) topic = state_.topic(record.topic());
        valid = valid && topic != nullptr && record.queue() < topic->ends.size() &&
                topic->ends[record.queue()]++ == record.offset();
        if (valid) index.append(record, position);
        if (!alarms_.empty())
          raise(index::QueueId{record.topic(), record.queue()}.packed(), raised);
        ++messages_;
      } else {
        valid = valid && state_.apply(record.change(), position);
        if (record.type() == log::RecordType::delete_topic) {
          topic = nullptr;
          index.drop_topic(record.topic());
          raise_all(raised);
        }
      }
      if (!valid) return fail(log_.damage_at(position, "a record contradicts those before it"));
      batches_ += record.ends_batch() ? 1U : 0U;
      last_record_ = position;
    }
    last_group_ = group.position;
    position_ = group.end();
  }
  for (std::stop_source& alarm : raised) alarm.request_stop();
  return {};
}

void Ledger::raise(uint64_t queue, Alarms& raised) {
  const auto waiting = alarms_.find(queue);
  if (waiting == alarms_.end()) return;
  std::ranges::move(waiting->second, std::back_inserter(raised));
  alarms_.erase(waiting);
}

void Ledger::raise_all(Alarms& raised) {
  while (!alarms_.empty()) raise(alarms_.begin()->first, raised);
}

void Ledger::close() {
  Alarms raised;
  std::unique_lock lock(mutex_);
  closed_ = true;
  raise_all(raised);
  lock.unlock();
  for (std::stop_source& alarm : raised) alarm.request_stop();
}

Result<Ledger::QueueEnd> Ledger::end_of(const Queue& queue) const {
  const std::lock_guard lock(mutex_);
  SPOOL_ASSIGN(const TopicState* const topic, state_.find(queue));
  return QueueEnd{{topic->id, queue.index}, topic->ends[queue.index]};
}

Result<std::vector<size_t>> Ledger::grown(std::span<const QueueEnd> queues) const {
  if (closed_) return fail(Errc::closed, "the store is closed");
  std::vector<size_t> ready;
  for (size_t i = 0; i < queues.size(); ++i) {
    const TopicState* const topic = state_.topic(queues[i].id.topic);
    if (topic == nullptr) return fail(Errc::not_found, "the topic was deleted during the wait");
    if (topic->ends[queues[i].id.queue] > queues[i].offset) ready.push_back(i);
  }
  return ready;
}

Result<std::vector<size_t>> Ledger::wait(std::span<const QueueEnd> queues, Clock& clock,
                                         Instant deadline, const std::stop_token& stop) {
  // Registered under this too, so that even a wait on no queue hears of a close.
  constexpr uint64_t kNoQueue = 0;
  const auto each_key = [&](const auto& visit) {
    if (queues.empty()) visit(kNoQueue);
    for (const QueueEnd& queue : queues) visit(queue.id.packed());
  };
  std::unique_lock lock(mutex_);
  while (true) {
    auto ready = grown(queues);
    if (!ready || !ready->empty()) return ready;
    if (stop.stop_requested()) return fail(Errc::cancelled, "the wait was cancelled");
    if (clock.monotonic() >= deadline) return ready;

    std::stop_source alarm;
    each_key([&](uint64_t key) { alarms_[key].push_back(alarm); });
    lock.unlock();
    {
      const std::stop_callback forward(stop, [&alarm] { alarm.request_stop(); });
      clock.sleep_until(deadline, alarm.get_token());
    }
    lock.lock();
    each_key([&](uint64_t key) {
      const auto waiting = alarms_.find(key);
      if (waiting == alarms_.end()) return;
      std::erase(waiting->second, alarm);
      if (waiting->second.empty()) alarms_.erase(waiting);
    });
  }
}

uint64_t Ledger::last_record() const {
  const std::lock_guard lock(mutex_);
  return last_record_;
}

uint64_t Ledger::applied_messages() const {
  const std::lock_guard lock(mutex_);
  return messages_;
}

void Ledger::fill(Stats& stats) const {
  const std::lock_guard lock(mutex_);
  stats.topics = state_.topics().size();
  for (const auto& [id, topic] : state_.topics()) {
    stats.queues += topic.ends.size();
    for (const uint64_t end : topic.ends) stats.messages += end;
    for (const auto& [name, queues] : topic.cursors) stats.cursors += queues.size();
  }
  stats.table_bytes = state_.table_bytes();
  stats.log_bytes = position_;
  stats.batches = batches_;
  stats.index_repairs = queues_.repairs();
}

Ledger::Saved Ledger::save() const {
  const std::lock_guard lock(mutex_);
  Saved saved{position_, {}};
  io::Encoder out(saved.bytes);
  const log::Bookmark bookmark = log_.bookmark(position_, last_group_);
  out.number(bookmark.position);
  out.number(bookmark.last_group);
  out.number(bookmark.segments.size());
  for (const uint64_t base : bookmark.segments) out.number(base);
  out.number(bookmark.epochs.size());
  for (const log::Epoch& epoch : bookmark.epochs) {
    out.number(epoch.position);
    out.fixed<uint64_t>(epoch.id);
  }
  state_.save(out);
  queues_.save(out);
  return saved;
}

std::optional<log::Bookmark> Ledger::read_bookmark(io::Decoder& in) {
  log::Bookmark bookmark{.position = in.number(), .last_group = in.number()};
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left) {
    bookmark.segments.push_back(in.number());
  }
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left) {
    bookmark.epochs.push_back({in.number(), in.fixed<uint64_t>()});
  }
  if (!in.ok() || bookmark.epochs.empty() || bookmark.position % kBlockBytes != 0 ||
      !std::ranges::is_sorted(bookmark.epochs, {}, &log::Epoch::position)) {
    return std::nullopt;
  }
  return bookmark;
}

Result<void> Ledger::restore(const log::Bookmark& bookmark, io::Decoder& in) {
  const std::lock_guard lock(mutex_);
  std::optional<State> state = State::restore(in);
  if (!state) return fail(Errc::corrupt, "the checkpoint's state is malformed");
  std::vector<index::ConsumeQueues::Length> lengths;
  for (const auto& [id, topic] : state->topics()) {
    for (uint32_t queue = 0; queue < topic.ends.size(); ++queue) {
      if (topic.ends[queue] != 0) lengths.push_back({{id, queue}, topic.ends[queue]});
    }
  }
  SPOOL_TRY(queues_.restore(in, std::move(lengths)));
  state_ = std::move(*state);
  position_ = bookmark.position;
  last_group_ = bookmark.last_group;
  return {};
}

}  // namespace spool::store
