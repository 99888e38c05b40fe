#include "store/ledger.h"

#include <algorithm>

#include "io/error.h"

namespace spool::store {

struct Ledger::Applying {
  index::ConsumeQueues::Appender index;
  Alarms& raised;
  TopicState* topic = nullptr;  // The last message's.
  bool released = false;        // The last record released a timer, so this one is its message.
};

Result<void> Ledger::apply(const log::GroupView& group) {
  Alarms raised;
  {
    const std::lock_guard lock(mutex_);
    Applying applying{index::ConsumeQueues::Appender(queues_), raised};
    for (size_t at = 0; at < group.records.size();) {
      const log::Record record(group.records.data() + at);
      const uint64_t position = group.records_position() + at;
      at += record.size();
      const bool valid = (at < group.records.size() || record.ends_batch()) &&
                         (record.is_change() ? apply_change(applying, record.change(), position)
                                             : apply_message(applying, record, position));
      if (!valid) return fail(log_.damage_at(position, "a record contradicts those before it"));
      applying.released = record.type() == log::RecordType::release_timer;
      batches_ += record.ends_batch() ? 1U : 0U;
      last_record_ = position;
    }
    last_group_ = group.position;
    position_ = group.end();
  }
  for (std::stop_source& alarm : raised) alarm.request_stop();
  return {};
}

bool Ledger::apply_message(Applying& group, log::Record record, uint64_t position) {
  if (group.topic == nullptr || group.topic->id != record.topic()) {
    group.topic = state_.topic(record.topic());
    if (group.topic == nullptr) return false;
    note_changed(*group.topic);
  }
  if (record.queue() >= group.topic->ends.size()) return false;
  if (record.is_timer()) {
    ++group.topic->timers;
    schedule_.add(record, position);
  } else {
    if (group.topic->ends[record.queue()]++ != record.offset()) return false;
    group.index.append(record, position);
    if (!alarms_.empty())
      raise(index::QueueId{record.topic(), record.queue()}.packed(), group.raised);
    ++messages_;
  }
  if (record.has_extras() && !group.released) ids_.add(record, position);
  return true;
}

bool Ledger::apply_change(Applying& group, const log::Change& change, uint64_t position) {
  using enum log::RecordType;
  if (const TopicState* const doomed =
          change.type == delete_topic ? state_.topic(change.topic) : nullptr) {
    note_changed(*doomed);
    group.topic = nullptr;
    group.index.drop_topic(change.topic);
    raise_all(group.raised);
  }
  if (!state_.apply(change, position)) return false;
  if (change.type == release_timer || change.type == cancel_timer) schedule_.end(change);
  if (change.type == cancel_timer) ids_.forget(change.topic, change.name, change.second);
  return true;
}

void Ledger::note_changed(const TopicState& topic) {
  if (!changed_) return;
  if (changed_->empty()) changes_began_ = true;
  changed_->try_emplace(topic.id, topic.name);
}

std::vector<std::string> Ledger::take_changed_topics() {
  std::vector<std::string> names;
  const std::lock_guard lock(mutex_);
  if (!changed_) changed_.emplace();
  for (auto& [id, name] : *changed_) names.push_back(std::move(name));
  changed_->clear();
  return names;
}

std::optional<Placement> Ledger::find_id(uint32_t topic, std::string_view id, Timestamp now) const {
  const std::lock_guard lock(mutex_);
  return ids_.find(topic, id, now);
}

Result<void> Ledger::write_out() {
  SPOOL_TRY(queues_.write_out());
  return schedule_.write_out();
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
    stats.timers += topic.timers;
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
  Saved saved{position_, {}, {}};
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
  ids_.save(out);
  saved.run_ids = schedule_.save(out);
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
  RecentIds ids(log_.store_id());
  ids.restore(in);
  SPOOL_ASSIGN(auto timers, schedule_.load(in));
  SPOOL_TRY(queues_.restore(in, std::move(lengths)));
  schedule_.adopt(std::move(timers));
  ids_ = std::move(ids);
  state_ = std::move(*state);
  position_ = bookmark.position;
  last_group_ = bookmark.last_group;
  return {};
}

}  // namespace spool::store
