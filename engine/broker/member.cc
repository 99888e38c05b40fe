#include "broker/member.h"

#include "broker/access.h"

namespace spool {

using broker::Access;
using broker::Group;
using Then = Group::Settling::Then;

namespace {

Result<std::shared_ptr<Group>> group_of(const Delivery& delivery) {
  const broker::Chunk* const chunk = Access::chunk(delivery);
  if (chunk == nullptr) return fail(Errc::invalid_argument, "the delivery was moved from");
  if (auto group = chunk->group.lock()) return group;
  return fail(broker::closed_error());
}

Result<void> ack_all(const broker::Member* member, std::span<Delivery> deliveries,
                     Group::Settling how) {
  if (member == nullptr) return fail(Errc::closed, "the consumer was moved from");
  Group& group = member->group();
  Result<void> outcome;
  std::vector<uint64_t> leases;
  leases.reserve(deliveries.size());
  for (Delivery& delivery : deliveries) {
    const broker::Chunk* const chunk = Access::chunk(delivery);
    if (chunk != nullptr && chunk->owner == &group && !Access::staged(delivery)) {
      leases.push_back(Access::lease(delivery));
      Access::settled(delivery) = true;  // Whatever comes of it, its lease is over.
    } else if (auto alone = broker::settle(delivery, {}, {}); outcome) {
      outcome = std::move(alone);
    }
  }
  if (!outcome) how.settled = {};
  SPOOL_TRY(group.settle(leases, {}, nullptr, std::move(how)));
  return outcome;
}

}  // namespace

Result<void> broker::settle(Delivery& delivery, const Verdict& verdict, Group::Settling how) {
  SPOOL_ASSIGN(const auto group, group_of(delivery));
  std::unique_ptr<Outbox>& staged = Access::staged(delivery);
  const uint64_t lease = Access::lease(delivery);
  auto outcome = group->settle({&lease, 1}, verdict, staged ? &Access::batch(*staged) : nullptr,
                               std::move(how));
  // What was staged stays after a failure: a second try must not acknowledge without it.
  SPOOL_TRY(outcome);
  Access::settled(delivery) = true;
  staged.reset();
  return {};
}

Result<Outbox*> Delivery::staging() {
  SPOOL_ASSIGN(const auto group, group_of(*this));
  if (settled_)
    return fail(Errc::conflict, "the delivery is settled, so nothing can commit with it");
  if (!staged_) staged_ = std::make_unique<Outbox>(Access::outbox(group->context().router));
  return staged_.get();
}

Result<void> Delivery::send(std::string_view topic, const Message& message, const Route& route) {
  SPOOL_ASSIGN(Outbox* const outbox, staging());
  return outbox->send(topic, message, route);
}

Result<void> Delivery::cancel(std::string_view topic, std::string_view id) {
  SPOOL_ASSIGN(Outbox* const outbox, staging());
  return outbox->cancel(topic, id);
}

Result<void> Delivery::settle(const Verdict& verdict) {
  return broker::settle(*this, verdict, {.then = handled_at_ == this ? Then::go_on : Then::wait});
}

Result<void> Delivery::ack() { return settle({}); }
Result<void> Delivery::release() { return settle({.kind = Verdict::Kind::release}); }

Result<void> Delivery::retry(std::string error, std::optional<std::chrono::milliseconds> delay) {
  return settle({Verdict::Kind::retry, std::move(error), delay});
}

Result<void> Delivery::dead_letter(std::string error) {
  return settle({Verdict::Kind::dead_letter, std::move(error)});
}

Result<void> Delivery::settle_async(const Verdict& verdict, Settled settled) {
  return broker::settle(*this, verdict, {.settled = std::move(settled)});
}

Result<void> Delivery::renew() {
  SPOOL_ASSIGN(const auto group, group_of(*this));
  return handled_at_ == this && !settled_ ? Result<void>() : group->renew(lease_);
}

Result<std::vector<Delivery>> Consumer::receive(const ReceiveOptions& options) {
  if (!member_) return fail(Errc::closed, "the consumer was moved from");
  if (options.max == 0) return fail(Errc::invalid_argument, "max is 0");
  Group& group = member_->group();
  Clock& clock = group.context().clock;
  std::vector<Delivery> deliveries;
  constexpr size_t kReserved = 4096;
  deliveries.reserve(std::min(options.max, kReserved));
  const Instant deadline =
      options.wait.count() > 0 ? clock.deadline_after(options.wait) : Instant::min();
  while (true) {
    SPOOL_TRY(group.receive(member_->id(), options.max, deliveries));
    if (!deliveries.empty() || options.wait.count() <= 0) return deliveries;
    if (options.stop.stop_requested()) return fail(Errc::cancelled, "the wait was cancelled");
    if (clock.monotonic() >= deadline) return deliveries;

    std::stop_source alarm;
    const auto ring = [alarm]() mutable { alarm.request_stop(); };
    const std::stop_callback forward(options.stop, ring);
    group.await({member_->id(), &alarm, ring});
    clock.sleep_until(deadline, alarm.get_token());
    group.await({.id = &alarm});  // Of no member, so it does not wait: the wake-up owns the alarm.
  }
}

void Consumer::when_ready(std::function<void()> ready) {
  if (member_) member_->group().await({member_->id(), member_.get(), std::move(ready)});
}

Result<void> Consumer::ack(std::span<Delivery> deliveries) {
  return ack_all(member_.get(), deliveries, {.then = Then::wait});
}

Result<void> Consumer::ack_async(std::span<Delivery> deliveries, Settled settled) {
  return ack_all(member_.get(), deliveries, {.settled = std::move(settled)});
}

}  // namespace spool
