#include "broker/group.h"

#include <algorithm>

namespace spool::broker {
namespace {

using namespace std::chrono_literals;
using Then = Group::Settling::Then;

constexpr auto kRefusedFlushWait = 200ms;

Result<void> without_value(const Result<Receipt>& outcome) {
  return outcome.map([](const Receipt&) {});
}

}  // namespace

Group::Group(std::shared_ptr<Context> context, std::string_view name, GroupSettings settings)
    : context_(std::move(context)),
      names_(name),
      settings_(std::move(settings)),
      journal_(*context_->store),
      attempts_(journal_, names_) {}

Result<void> Group::load() {
  if (failure_) return fail(*failure_);
  if (session_) return {};
  SPOOL_ASSIGN(Selector selector, Selector::parse(settings_.where));
  SPOOL_TRY(attempts_.load(*context_->store));
  session_.emplace(Session::Parts{*context_, names_, settings_, journal_, attempts_, leases_},
                   std::move(selector), weak_from_this());
  deal_outlets();
  return {};
}

Result<void> Group::unload(const Lock&) {
  if (session_) session_->release_all(0);
  if (members_.empty()) attempts_.stand_down(!session_ || session_->suspects_remain());
  session_.reset();
  watched_acknowledged_ = 0;
  context_->timekeeper.wake();
  return journal_.finish();
}

void Group::deal_outlets() {
  const bool own = settings_.order == Order::queue && !settings_.exclusive;
  const auto heard = static_cast<size_t>(std::ranges::count(members_, false, &Membership::silent));
  if (session_) session_->dispatcher().set_outlets(own ? std::max<size_t>(heard, 1) : 1);
}

// A member that lets a lease run out may be hung, and must not keep its queues or its exclusive
// turn.
void Group::advance() {
  if (!session_) return;
  for (const uint64_t member : session_->advance()) {
    ++expired_leases_;
    const auto found = std::ranges::find(members_, member, &Membership::id);
    if (found->silent || std::ranges::count(waiters_, member, &Waiter::member) != 0) continue;
    found->silent = true;
    std::rotate(found, found + 1, members_.end());
    deal_outlets();
  }
}

// It comes back as if it had just joined.
void Group::hear_from(uint64_t member) {
  const auto found = std::ranges::find(members_, member, &Membership::id);
  if (found == members_.end() || !found->silent) return;
  std::rotate(std::ranges::find(members_, true, &Membership::silent), found, found + 1);
  std::ranges::find(members_, member, &Membership::id)->silent = false;
  deal_outlets();
}

Result<uint64_t> Group::join(bool leased) {
  const Lock lock(mutex_);
  SPOOL_TRY(load());
  members_.insert(std::ranges::find(members_, true, &Membership::silent), {++joins_, leased});
  deal_outlets();
  context_->timekeeper.wake();  // Queues may have moved to a member that is waiting.
  return joins_;
}

void Group::leave(uint64_t member) {
  if (context_->stamp.forked()) return;
  std::vector<Waiter> dropped;  // They may own anything, so they go after the lock.
  Lock lock(mutex_);
  if (std::erase_if(members_, [&](const Membership& m) { return m.id == member; }) == 0) return;
  const auto theirs =
      std::ranges::partition(waiters_, [&](const Waiter& w) { return w.member != member; });
  std::ranges::move(theirs, std::back_inserter(dropped));
  waiters_.erase(theirs.begin(), theirs.end());
  if (members_.empty()) {
    (void)unload(lock);  // What cannot be stored is delivered again.
  } else {
    if (session_) session_->release_all(member);
    deal_outlets();
    wake_ready(lock);
  }
  await_wakes(lock, member);
}

void Group::close() {
  Lock lock(mutex_);
  members_.clear();
  (void)unload(lock);  // The store's own close reports a failed write.
  failure_ = closed_error();
  wake_ready(lock);
}

// Nothing for a member that must stand by.
Result<std::optional<Session::Taker>> Group::taker(uint64_t member) {
  if (failure_) return fail(*failure_);
  const auto found = std::ranges::find(members_, member, &Membership::id);
  if (found == members_.end()) return fail(Errc::closed, "the member has left its group");
  if (!session_) SPOOL_TRY(load());
  const auto rank = static_cast<size_t>(found - members_.begin());
  if (settings_.paused || (settings_.exclusive && rank != 0)) return std::nullopt;
  return Session::Taker{member, settings_.order == Order::queue ? rank : 0, found->leased};
}

Result<void> Group::receive(uint64_t member, size_t max, std::vector<Delivery>& out) {
  if (context_->stamp.forked()) return fail(closed_error());
  Lock lock(mutex_);
  advance();
  hear_from(member);
  SPOOL_ASSIGN(const auto who, taker(member));
  Result<void> outcome = who ? session_->receive(*who, max, out) : Result<void>();
  flush_if_idle();
  wake_ready(lock);
  return outcome;
}

void Group::await(Waiter waiter) {
  if (context_->stamp.forked()) return waiter.wake ? waiter.wake() : void();
  Waiter replaced;
  Lock lock(mutex_);
  if (const auto same = std::ranges::find(waiters_, waiter.id, &Waiter::id);
      same != waiters_.end()) {
    replaced = std::move(*same);
    waiters_.erase(same);
  }
  if (!waiter.wake) return await_wakes(lock, waiter.member);
  hear_from(waiter.member);
  if (waiter.not_before != Instant::min()) context_->timekeeper.wake();
  waiters_.push_back(std::move(waiter));
  wake_ready(lock);
}

// Releases the lock for a while if it wakes anyone.
void Group::wake_ready(Lock& lock) {
  if (waiters_.empty()) return;
  advance();  // Once: what is ready must not change between two waiters.
  std::optional<std::pair<size_t, bool>> last;  // An outlet, and whether it is ready.
  const auto must_wait = [&](const Waiter& waiter) {
    if (waiter.not_before != Instant::min() && waiter.not_before > context_->clock.monotonic())
      return true;
    const auto who = taker(waiter.member);
    if (!who || !*who) return who.has_value();
    const size_t outlet = (*who)->outlet;
    if (!last || last->first != outlet) last = {outlet, session_->ready(outlet)};
    return !last->second;
  };
  std::vector<Waiter> woken;
  std::erase_if(waiters_, [&](Waiter& waiter) {
    if (must_wait(waiter)) return false;
    woken.push_back(std::move(waiter));
    return true;
  });
  flush_if_idle();  // Looking may have passed over messages that the filter leaves out.
  if (woken.empty()) return;

  const std::thread::id here = std::this_thread::get_id();
  for (const Waiter& waiter : woken) waking_.emplace_back(here, waiter.member);
  const size_t count = woken.size();
  lock.unlock();
  for (const Waiter& waiter : woken) {
    try {
      waiter.wake();
    } catch (const std::exception& thrown) {
      if (context_->log)
        context_->log(LogLevel::error, concat("waking a member threw: ", thrown.what()));
    }
  }
  woken.clear();
  lock.lock();
  // The last of this thread's: a waiter's own calls can wake others.
  for (size_t left = count; left > 0; --left) {
    waking_.erase(
        std::prev(std::ranges::find(waking_.rbegin(), waking_.rend(), here, &Wake::first).base()));
  }
  woken_.notify_all();
}

// So that the caller may then destroy what the member's callback uses. Without a member, for all.
void Group::await_wakes(Lock& lock, std::optional<uint64_t> member) {
  // From inside a callback, two threads could wait for each other.
  if (std::ranges::count(waking_, std::this_thread::get_id(), &Wake::first) != 0) return;
  woken_.wait(lock, [&] {
    return member ? std::ranges::count(waking_, *member, &Wake::second) == 0 : waking_.empty();
  });
}

Result<Lease*> Group::find_lease(uint64_t id) {
  if (failure_) return fail(*failure_);
  if (Lease* const lease = leases_.find(id)) return lease;
  return fail(Errc::conflict,
              "the delivery is stale: it was settled, its lease ran out, or its member left group ",
              quote(names_.group));
}

Result<void> Group::settle(std::span<const uint64_t> leases, const Verdict& verdict, Batch* staged,
                           Settling how) {
  if (context_->stamp.forked()) return fail(closed_error());
  Lock lock(mutex_);
  advance();
  const bool plain = verdict.kind == Verdict::Kind::ack && staged == nullptr && !failure_;
  Result<void> outcome;
  for (const uint64_t id : leases) {
    if (Lease* const lease = plain ? leases_.find(id) : nullptr) {
      session_->acknowledge(*lease);
      continue;
    }
    auto done = find_lease(id).and_then(
        [&](Lease* lease) { return session_->settle(*lease, verdict, staged); });
    if (outcome) outcome = std::move(done);
  }

  // Whoever wants to hear of the flush gets a commit now, rather than after the one under way.
  std::optional<Ticket> ticket;
  if (how.then == Then::wait || how.settled) {
    Result<void> flushed = journal_.last() ? journal_.flush() : journal_.commit(Batch());
    if (flushed) ticket = journal_.last();
    if (outcome) outcome = std::move(flushed);
  }
  flush_if_idle();
  if (how.then != Then::receive_again) wake_ready(lock);
  lock.unlock();

  if (ticket && how.then == Then::wait) SPOOL_TRY(ticket->wait());
  if (ticket && outcome && how.settled) {
    std::move(*ticket).then([settled = std::move(how.settled)](const Result<Receipt>& stored) {
      settled(without_value(stored));
    });
  }
  return outcome;
}

Result<void> Group::renew(uint64_t lease) {
  if (context_->stamp.forked()) return fail(closed_error());
  const Lock lock(mutex_);
  advance();
  SPOOL_ASSIGN(Lease* const found, find_lease(lease));
  session_->renew(*found);
  return {};
}

void Group::flush_if_idle() {
  const bool refused_before = std::exchange(flush_again_at_, Instant::max()) != Instant::max();
  if (flushing_ || !session_ || failure_) return;
  if (journal_.empty() && session_->acknowledged() == watched_acknowledged_) return;
  if (const Result<void> taken = journal_.flush(); !taken) {
    if (taken.error().code == Errc::needs_reopen) failure_ = taken.error();
    flush_again_at_ = context_->clock.deadline_after(kRefusedFlushWait);
    if (!refused_before) context_->timekeeper.wake();
    return;
  }
  flushing_ = true;
  watched_acknowledged_ = session_->acknowledged();
  Ticket(*journal_.last()).then([weak = weak_from_this()](const Result<Receipt>& outcome) {
    if (const auto group = weak.lock()) group->flushed(outcome);
  });
}

void Group::flushed(const Result<Receipt>& outcome) {
  Lock lock(mutex_);
  flushing_ = false;
  if (session_) session_->flushed_up_to(watched_acknowledged_);
  flush_if_idle();
  if (outcome) return;
  // Handling messages that can never be acknowledged would only make duplicates.
  if (!failure_)
    failure_ = {Errc::needs_reopen,
                concat("acknowledgements cannot be stored: ", outcome.error().message)};
  wake_ready(lock);
}

void Group::topics_changed(std::span<const std::string> topics) {
  Lock lock(mutex_);
  if (!session_) return;
  const bool retries = std::ranges::count(topics, names_.retry_topic) != 0;
  if (retries) session_->dispatcher().refresh_soon();
  if (retries || std::ranges::any_of(topics, [this](const std::string& topic) {
        return std::ranges::binary_search(settings_.topics, topic);
      })) {
    wake_ready(lock);
  }
}

Instant Group::keep_time(bool thoroughly) {
  Lock lock(mutex_);
  const Instant now = context_->clock.monotonic();
  advance();
  if (session_ && thoroughly) session_->dispatcher().refresh_soon();
  flush_if_idle();
  wake_ready(lock);
  if (thoroughly) {
    (void)journal_.flush();  // It is kept, and the caller's own commit meets the same refusal.
    await_wakes(lock, std::nullopt);
  }
  Instant next = std::min(flush_again_at_, session_ ? session_->next_event() : Instant::max());
  for (const Waiter& waiter : waiters_) {
    if (waiter.not_before > now) next = std::min(next, waiter.not_before);
  }
  return next;
}

void Group::set_settings(const Lock&, GroupSettings settings) {
  settings_ = std::move(settings);
  context_->timekeeper.wake();
}

void Group::describe(const Lock&, GroupInfo& info) {
  advance();
  info.name = names_.group;
  info.settings = settings_;
  info.members = members_.size();
  info.in_flight = leases_.size();
  info.expired_leases = expired_leases_;
  if (session_) {
    info.parked = session_->dispatcher().parked();
    info.waiting = session_->why_waiting();
  }
  if (settings_.paused) info.waiting = "it is paused";
  if (failure_) info.waiting = failure_->message;
}

}  // namespace spool::broker
