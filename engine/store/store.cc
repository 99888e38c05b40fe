#include "spool/store.h"

#include <algorithm>

#include "io/error.h"
#include "store/checks.h"
#include "store/core.h"
#include "store/internal.h"

namespace spool {
namespace {

using store::Core;
using store::State;
using store::TopicState;
using Caller = store::Sequencer::Caller;

Result<void> usable(const std::shared_ptr<Core>& core) {
  if (!core) return fail(Errc::closed, "the store was moved from");
  return core->usable();
}

// What fell due while the store was closed is part of every answer about messages.
Result<void> readable(const std::shared_ptr<Core>& core) {
  SPOOL_TRY(usable(core));
  core->releaser().catch_up();
  return {};
}

template <class Look>
auto inspect(const std::shared_ptr<Core>& core, const Look& look) -> decltype(look(State())) {
  SPOOL_TRY(usable(core));
  return core->ledger().inspect(look);
}

Result<void> check_within(const Limits& limits, const Message& message) {
  SPOOL_TRY(store::check_message(message, limits.max_body_bytes));
  return store::check_size("message", store::least_batch_bytes(message), limits.max_batch_bytes);
}

Caller caller_for(WhenFull full) {
  return full == WhenFull::wait ? Caller::waits_for_room : Caller::never_waits;
}

Result<Ticket> submit(const std::shared_ptr<Core>& core, const Batch& batch, Caller caller) {
  SPOOL_TRY(usable(core));
  const store::Draft* const draft = Internal::draft(batch);
  if (draft == nullptr) return core->submit({}, caller);
  SPOOL_TRY(store::check_size("body", draft->largest_body_bytes, core->limits().max_body_bytes));
  if (draft->error) return fail(*draft->error);
  SPOOL_TRY(
      store::check_size("message", draft->largest_release_bytes, core->limits().max_batch_bytes));
  // Or chance would decide whether it is too late for a timer that fell due before the open.
  if (draft->cancels) core->releaser().catch_up();
  return core->submit(draft->submission(), caller);
}

Result<Ticket> submit(const std::shared_ptr<Core>& core, const Queue& queue, const Message& message,
                      Caller caller) {
  SPOOL_TRY(usable(core));
  SPOOL_TRY(check_within(core->limits(), message));
  if (queue.index >= kMaxQueues) return fail(store::no_queue(queue.topic, queue.index, {}));
  std::string head;
  head.reserve(log::kMessageHeaderBytes + message.tag.size() + message.key.size());
  store::draft_message_head(head, 0, queue.index, message);
  return core->submit({.records = head,
                       .last_body = message.body,
                       .topics = {&queue.topic, 1},
                       .messages = 1,
                       .unresolved = !message.id.empty()},
                      caller);
}

Topic describe(const TopicState& state) {
  Topic topic{.name = state.name, .timers = state.timers};
  topic.queues.reserve(state.ends.size());
  for (const uint64_t end : state.ends) topic.queues.push_back({0, end});
  return topic;
}

// It works on a closed store too, so that a call which has committed does not then fail.
Result<Topic> describe(const Core& core, std::string_view name) {
  return core.ledger().inspect([&](const State& state) -> Result<Topic> {
    SPOOL_ASSIGN(const TopicState* const found, state.find(name));
    return describe(*found);
  });
}

CursorState describe(Cursor cursor, const store::Acked& acked) {
  CursorState state{.cursor = std::move(cursor), .floor = acked.floor};
  state.acked.reserve(acked.above.size());
  for (const auto& [begin, end] : acked.above) state.acked.push_back({begin, end});
  return state;
}

void dispose(std::shared_ptr<Core> core) {
  if (!core) return;
  if (core->in_forked_child()) return io::abandon(std::move(core));
  (void)core->close();
}

}  // namespace

Result<Store> Store::open(const std::string& directory, Options options) {
  SPOOL_ASSIGN(auto core, Core::open(directory, std::move(options)));
  return Store(std::move(core));
}

Store::Store(std::shared_ptr<Core> core) : core_(std::move(core)) {}
Store::Store(Store&&) noexcept = default;

Store& Store::operator=(Store&& other) noexcept {
  if (this != &other) dispose(std::exchange(core_, std::move(other.core_)));
  return *this;
}

// A copy, because the last callbacks may still call this store.
Store::~Store() { dispose(core_); }

Result<void> Store::close() { return core_ ? core_->close() : Result<void>(); }

Result<Receipt> Store::commit(const Batch& batch) {
  return submit(core_, batch, Caller::waits_for_flush).and_then(Internal::outcome);
}

Result<Ticket> Store::commit_async(const Batch& batch, WhenFull full) {
  return submit(core_, batch, caller_for(full));
}

Result<Placement> Store::append(const Queue& queue, const Message& message) {
  SPOOL_ASSIGN(const Receipt receipt,
               submit(core_, queue, message, Caller::waits_for_flush).and_then(Internal::outcome));
  return receipt.messages.front();
}

Result<Ticket> Store::append_async(const Queue& queue, const Message& message, WhenFull full) {
  return submit(core_, queue, message, caller_for(full));
}

Result<void> Store::check(const Message& message) const {
  SPOOL_TRY(usable(core_));
  SPOOL_TRY(check_within(core_->limits(), message));
  if (message.delay_level == 0) return {};
  return store::check_level(message.delay_level, core_->ledger().inspect([](const State& state) {
    return state.delay_levels().size();
  }));
}

Result<Page> Store::read(const Queue& queue, uint64_t offset, const ReadOptions& options) const {
  SPOOL_TRY(readable(core_));
  if (options.wait.count() > 0) core_->help_before_waiting();
  return core_->reads().read(queue, offset, options);
}

Result<Page> Store::read_at(uint64_t position) const {
  SPOOL_TRY(readable(core_));
  return core_->reads().read_at(position);
}

Result<std::vector<size_t>> Store::wait(std::span<const QueueOffset> queues,
                                        std::chrono::milliseconds timeout,
                                        std::stop_token stop) const {
  SPOOL_TRY(readable(core_));
  if (timeout.count() > 0) core_->help_before_waiting();
  return core_->reads().wait(queues, timeout, stop);
}

Result<uint64_t> Store::seek(const Queue& queue, Timestamp time) const {
  SPOOL_TRY(readable(core_));
  return core_->reads().seek(queue, time);
}

Result<void> Store::watch(std::function<void(std::span<const std::string>)> callback) {
  SPOOL_TRY(usable(core_));
  core_->watch(std::move(callback));
  return {};
}

Result<Page> Store::timers(std::string_view topic, const TimerQuery& query) const {
  SPOOL_TRY(readable(core_));
  return core_->reads().timers(topic, query);
}

Result<void> Store::release_due() {
  SPOOL_TRY(usable(core_));
  return core_->releaser().release_due();
}

Result<std::vector<std::chrono::milliseconds>> Store::delay_levels() const {
  return inspect(core_, [](const State& state) -> Result<std::vector<std::chrono::milliseconds>> {
    return state.delay_levels();
  });
}

Result<Topic> Store::create_topic(std::string_view name, TopicOptions options) {
  SPOOL_TRY(store::check_queue_count(options.queues));
  if (auto existing = topic(name, Due::as_they_are)) return existing;
  Batch batch;
  batch.create_topic(name, options.queues);
  SPOOL_TRY(commit(batch));
  return describe(*core_, name);
}

Result<Topic> Store::grow_topic(std::string_view name, uint32_t queues) {
  Batch batch;
  batch.grow_topic(name, queues);
  SPOOL_TRY(commit(batch));
  return describe(*core_, name);
}

Result<void> Store::delete_topic(std::string_view name) {
  Batch batch;
  batch.delete_topic(name);
  SPOOL_TRY(commit(batch));
  return {};
}

Result<Topic> Store::topic(std::string_view name, Due due) const {
  SPOOL_TRY(due == Due::released_first ? readable(core_) : usable(core_));
  return describe(*core_, name);
}

Result<std::vector<Topic>> Store::topics() const {
  SPOOL_TRY(readable(core_));
  auto topics = inspect(core_, [](const State& state) -> Result<std::vector<Topic>> {
    std::vector<Topic> all;
    for (const auto& [id, topic] : state.topics()) all.push_back(describe(topic));
    return all;
  });
  if (topics) std::ranges::sort(*topics, {}, &Topic::name);
  return topics;
}

Result<CursorState> Store::open_cursor(const Cursor& cursor) {
  if (auto existing = this->cursor(cursor)) return existing;
  Batch batch;
  batch.create_cursor(cursor);
  SPOOL_TRY(commit(batch));
  return this->cursor(cursor).value_or(CursorState{.cursor = cursor});
}

Result<CursorState> Store::cursor(const Cursor& cursor) const {
  return inspect(core_, [&](const State& state) -> Result<CursorState> {
    SPOOL_ASSIGN(const store::Acked* const acked, state.find(cursor));
    return describe(cursor, *acked);
  });
}

Result<std::vector<CursorState>> Store::cursors(std::string_view topic) const {
  return inspect(core_, [&](const State& state) -> Result<std::vector<CursorState>> {
    SPOOL_ASSIGN(const TopicState* const found, state.find(topic));
    std::vector<CursorState> all;
    for (const auto& [name, queues] : found->cursors) {
      for (const auto& [index, acked] : queues)
        all.push_back(describe({name, {found->name, index}}, acked));
    }
    return all;
  });
}

Result<std::optional<std::string>> Store::get(std::string_view key) const {
  return inspect(core_, [&](const State& state) -> Result<std::optional<std::string>> {
    const auto entry = state.table().find(key);
    if (entry == state.table().end()) return std::nullopt;
    return entry->second;
  });
}

Result<std::vector<TableEntry>> Store::scan(std::string_view prefix) const {
  return inspect(core_, [&](const State& state) -> Result<std::vector<TableEntry>> {
    std::vector<TableEntry> entries;
    for (auto entry = state.table().lower_bound(prefix);
         entry != state.table().end() && entry->first.starts_with(prefix); ++entry) {
      entries.push_back({entry->first, entry->second});
    }
    return entries;
  });
}

Result<void> Store::checkpoint() {
  SPOOL_TRY(usable(core_));
  return core_->checkpointer().save();
}

bool Store::step() { return core_ && core_->step(); }

Result<Stats> Store::stats() const {
  SPOOL_TRY(usable(core_));
  return core_->stats();
}

RecoveryReport Store::recovery() const { return core_ ? core_->report() : RecoveryReport(); }
Limits Store::limits() const { return core_ ? core_->limits() : Limits(); }

}  // namespace spool
