#include "broker/session.h"

#include "broker/access.h"
#include "broker/settings.h"

namespace spool::broker {

using std::chrono::milliseconds;

Session::Session(Parts parts, Selector selector, std::weak_ptr<Group> group)
    : context_(parts.context),
      names_(parts.names),
      settings_(parts.settings),
      journal_(parts.journal),
      attempts_(parts.attempts),
      leases_(parts.leases),
      lanes_(context_, journal_, names_, settings_, std::move(selector), std::move(group)),
      dispatcher_(lanes_, settings_) {}

void Session::expect_event(Instant at) {
  if (at >= next_event_) return;
  next_event_ = at;
  context_.timekeeper.wake();
}

// Applies what is on record of the message. False if that has dealt with it for now.
Result<bool> Session::screen(Offer& next) {
  const auto& [item, chunk, view] = next.picked;
  const Tried* const tried = attempts_.find(view->position());
  const uint32_t before = tried != nullptr
                              ? tried->attempts
                              : (chunk->copies ? History::of(*chunk, *view).attempts : 0);
  next.attempt = std::max(before, before + 1);
  const bool was_running = tried != nullptr && tried->running;
  next.suspect =
      was_running || (attempts_.suspects_left() != 0 && item.offset < lanes_[item.lane].old_end);
  next.prime_suspect = was_running || (next.suspect && next.attempt > settings_.max_retries);
  next.first_delivery = tried == nullptr && !chunk->copies;
  if (tried == nullptr) return true;

  if (was_running && before > settings_.max_retries) {
    SPOOL_TRY(move_to(names_.dead_topic, item, before, "the process died while handling it", {}));
    attempts_.forget(view->position());
    waited_.erase(view->position());
    dispatcher_.finish(item);
    return false;
  }
  if (!waited_.insert(view->position()).second) return true;
  const milliseconds left = tried->due - context_.clock.now();
  if (left.count() > 0) put_back(item, left);
  return left.count() <= 0;
}

Result<bool> Session::offer(size_t outlet, Offer& next) {
  while (!suspect_out_ && leases_.size() < kMaxInFlight) {
    SPOOL_ASSIGN(const bool found, dispatcher_.pick(outlet, next.picked));
    if (!found) break;
    auto passed = screen(next);
    if (passed && !*passed) continue;
    const bool alone = leases_.size() == 0 && context_.suspects.admit(next.prime_suspect);
    suspect_waits_ = next.suspect && !alone;
    if (passed && !suspect_waits_) return true;
    dispatcher_.put_back(next.picked);
    SPOOL_TRY(passed);
    break;
  }
  return false;
}

bool Session::ready(size_t outlet) {
  Offer next;
  const Result<bool> found = offer(outlet, next);
  if (found && *found) dispatcher_.put_back(next.picked);
  return found.value_or(true);
}

// Counts a suspect's attempt, durably. False if another group has just taken the turn.
Result<bool> Session::charge(const Offer& next) {
  if (!context_.suspects.try_add(next.prime_suspect)) return false;
  auto counted = record(next.picked.item, next.picked.view->position(),
                        {.attempts = next.attempt, .running = true})
                     .and_then([this] { return journal_.last()->wait(); });
  if (!counted) {
    context_.suspects.remove(next.prime_suspect);
    context_.timekeeper.wake();
    return fail(counted.error());
  }
  flushed_ = acknowledged_;
  suspect_out_ = true;
  // Retries that have fallen due since were not out at the crash, and must not use up the count.
  if (next.first_delivery) attempts_.suspect_taken();
  return true;
}

Result<void> Session::receive(const Taker& taker, size_t max, std::vector<Delivery>& out) {
  const size_t before = out.size();
  Instant deadline = Instant::max();
  for (Offer next; out.size() - before < max;) {
    Result<bool> found = offer(taker.outlet, next);
    if (found && *found && next.suspect) {
      found = charge(next);
      if (!found || !*found) dispatcher_.put_back(next.picked);
    }
    if (!found && out.size() == before) return fail(found.error());
    if (!found || !*found) break;  // The next call meets the same error.

    if (taker.leased && out.size() == before) {
      deadline = context_.clock.deadline_after(settings_.lease);
      expect_event(deadline);
    }
    Lease& lease = leases_.add();
    // Field by field: copying a struct that was just written stalls the processor.
    lease.item.lane = next.picked.item.lane;
    lease.item.offset = next.picked.item.offset;
    lease.item.key = next.picked.item.key;
    lease.position = next.picked.view->position();
    lease.member = taker.member;
    lease.deadline = deadline;
    lease.attempt = next.attempt;
    lease.suspect = next.suspect;
    lease.prime_suspect = next.prime_suspect;
    out.push_back(
        Access::delivery(std::move(next.picked.chunk), next.picked.view, lease.id, next.attempt));
  }
  if (out.size() != before) attempts_.expose(leases_.size() + unflushed());
  return {};
}

Result<void> Session::record(Item item, uint64_t position, const Tried& tried) {
  return attempts_.record(journal_.cursor(item.lane).queue.topic, position, tried);
}

void Session::end(Lease& lease) {
  if (lease.suspect) {
    suspect_out_ = false;
    context_.suspects.remove(lease.prime_suspect);
    context_.timekeeper.wake();
  }
  leases_.remove(lease);
}

void Session::acknowledge(Lease& lease) {
  journal_.ack(lease.item.lane, {lease.item.offset, lease.item.offset + 1});
  finish(lease);
}

void Session::finish(Lease& lease) {
  ++acknowledged_;
  attempts_.forget(lease.position);
  if (!waited_.empty()) waited_.erase(lease.position);
  dispatcher_.finish(lease.item);
  end(lease);
}

// Copies the message to one of the group's own topics and acknowledges it, in one batch.
Result<void> Session::move_to(const std::string& topic, Item item, uint32_t attempts,
                              std::string_view error, milliseconds delay) {
  SPOOL_ASSIGN(const auto chunk, lanes_.reread(item.lane, item.offset));
  const MessageView& original = chunk->page[0];
  History history = History::of(*chunk, original);
  history.attempts = attempts;
  history.error = error;

  Batch batch;
  if (!context_.store->cursor({names_.cursor, {topic, 0}})) {
    batch.create_topic(topic, 1);
    batch.create_cursor({names_.cursor, {topic, 0}});
  }
  batch.append_copy({topic, 0}, original, history.encode(), delay);
  batch.ack(journal_.cursor(item.lane), {item.offset, item.offset + 1});
  attempts_.erase_in(batch, original.position());
  return journal_.commit(batch);
}

void Session::put_back(Item item, milliseconds delay) {
  if (delay.count() <= 0) return dispatcher_.put_back(item);
  const Instant due = context_.clock.deadline_after(delay);
  dispatcher_.defer(item, due);
  expect_event(due);
}

Result<void> Session::retry(Lease& lease, const Verdict& verdict, bool in_place) {
  const bool dead =
      verdict.kind == Verdict::Kind::dead_letter || lease.attempt > settings_.max_retries;
  milliseconds delay{0};
  if (!dead) {
    SPOOL_ASSIGN(delay, verdict.delay ? Result<milliseconds>(*verdict.delay)
                                      : backoff_after(*context_.store, settings_, lease.attempt));
  }
  if (dead || !in_place) {
    SPOOL_TRY(move_to(dead ? names_.dead_topic : names_.retry_topic, lease.item, lease.attempt,
                      verdict.error, delay));
    finish(lease);
    return {};
  }
  SPOOL_TRY(record(lease.item, lease.position, {lease.attempt, context_.clock.now() + delay}));
  waited_.insert(lease.position);
  put_back(lease.item, delay);
  end(lease);
  return {};
}

void Session::release(Lease& lease, milliseconds delay) {
  // It stays a suspect. If the store refuses, the attempt counts after all.
  if (lease.suspect)
    (void)record(lease.item, lease.position, {.attempts = lease.attempt - 1, .running = true});
  put_back(lease.item, delay);
  end(lease);
}

Result<void> Session::settle(Lease& lease, const Verdict& verdict, Batch* staged) {
  if (verdict.delay) SPOOL_TRY(context_.store->check({.delay = *verdict.delay}));
  if (verdict.kind == Verdict::Kind::release) {
    release(lease, verdict.delay.value_or(milliseconds(0)));
  } else if (verdict.kind != Verdict::Kind::ack) {
    return retry(lease, verdict, dispatcher_.holds_order(lease.item));
  } else if (staged == nullptr) {
    acknowledge(lease);
  } else {
    staged->ack(journal_.cursor(lease.item.lane), {lease.item.offset, lease.item.offset + 1});
    attempts_.erase_in(*staged, lease.position);
    SPOOL_TRY(journal_.commit(*staged));
    finish(lease);
  }
  return {};
}

void Session::renew(Lease& lease) {
  lease.deadline = context_.clock.deadline_after(settings_.lease);
  expect_event(lease.deadline);
}

void Session::release_all(uint64_t member) {
  for (Lease* lease :
       leases_.select([&](const Lease& out) { return member == 0 || out.member == member; })) {
    release(*lease, {});
  }
}

std::vector<uint64_t> Session::advance() {
  if (next_event_ == Instant::max()) return {};
  const Instant now = context_.clock.monotonic();
  if (now < next_event_) return {};
  Instant next = Instant::max();
  const std::vector<Lease*> expired = leases_.select([&](const Lease& lease) {
    if (lease.deadline > now) next = std::min(next, lease.deadline);
    return lease.deadline <= now;
  });
  // It counts as a failure, or a message that hangs whoever takes it would go round for ever.
  const Verdict verdict{Verdict::Kind::retry, "its lease ran out", milliseconds(0)};
  std::vector<uint64_t> members;
  for (Lease* lease : expired) {
    members.push_back(lease->member);
    if (!retry(*lease, verdict, true)) release(*lease, {});
  }
  next_event_ = std::min(next, dispatcher_.advance(now));
  return members;
}

std::string Session::why_waiting() const {
  if (dispatcher_.at_bound()) {
    return concat(dispatcher_.parked(),
                  " messages are parked behind slow or failing keys, which is the limit");
  }
  if (leases_.size() == kMaxInFlight)
    return concat(kMaxInFlight, " deliveries are unsettled, which is the limit");
  return suspect_out_ || suspect_waits_
             ? "after a crash, the messages that were out return one at a time"
             : "";
}

}  // namespace spool::broker
