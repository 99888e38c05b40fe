#include "broker/runner.h"

#include "broker/access.h"

namespace spool {
namespace broker {
namespace {

using namespace std::chrono_literals;
using Then = Group::Settling::Then;

// When not even a failure can be stored, as on a full disk, the message waits this long.
constexpr auto kUnstorableWait = 1s;

thread_local const Runner* current_runner = nullptr;

Result<void> call(const Handler& handler, Delivery& delivery) {
  try {
    return handler(delivery);
  } catch (const std::exception& thrown) {
    return failure(thrown.what());
  } catch (...) {
    return failure("the handler threw something other than a std::exception");
  }
}

}  // namespace

Runner::Runner(std::shared_ptr<Member> member, Handler handler, unsigned slots, Executor executor)
    : member_(std::move(member)),
      handler_(std::move(handler)),
      executor_(std::move(executor)),
      slots_(slots) {}

void Runner::start() {
  for (Slot& slot : slots_) {
    if (executor_) {
      post(slot);
    } else {
      // The thread shares ownership, since a handler may destroy its own subscription.
      slot.thread.start("spool-handler",
                        [self = shared_from_this(), &slot] { return self->turn(slot); });
    }
  }
}

void Runner::post(Slot& slot) {
  executor_([weak = weak_from_this(), &slot] {
    if (const auto self = weak.lock()) self->turn(slot);
  });
}

void Runner::resume(Slot& slot) {
  const Turn counted(*this);
  if (stopping_) return;
  if (executor_) {
    post(slot);
  } else {
    slot.thread.wake();
  }
}

bool Runner::turn(Slot& slot) {
  const Turn counted(*this);
  if (stopping_) return false;
  const Runner* const outer = std::exchange(current_runner, this);
  const bool handled = take_and_handle(slot);
  current_runner = outer;
  if (handled && executor_ && !stopping_) post(slot);
  // Its verdict woke nobody, since it meant to receive again.
  if (handled && stopping_) member_->group().context().timekeeper.wake();
  return handled && !executor_;
}

bool Runner::take_and_handle(Slot& slot) {
  Group& group = member_->group();
  const Result<void> received = group.receive(member_->id(), 1, slot.taken);
  if (!received || failing_) note(received);
  if (!slot.taken.empty()) {
    if (!stopping_) handle(slot.taken.front());  // Otherwise leaving releases it.
    slot.taken.clear();
    return true;
  }
  if (!received && received.error().code == Errc::closed) return false;
  group.await({member_->id(), &slot,
               [weak = weak_from_this(), &slot] {
                 if (const auto self = weak.lock()) self->resume(slot);
               },
               // Or an error that lasts would wake it again at once, for ever.
               received ? Instant::min() : group.context().clock.deadline_after(kUnstorableWait)});
  return false;
}

void Runner::handle(Delivery& delivery) {
  Access::enter_handler(delivery);
  Result<void> outcome = call(handler_, delivery);
  if (Access::chunk(delivery) == nullptr) {
    (void)member_->group().renew(
        Access::lease(delivery));  // Its new owner may have settled it already.
    return;
  }
  if (Access::settled(delivery)) return;
  if (outcome) outcome = settle(delivery, {}, {.then = Then::receive_again});
  if (outcome) return;

  const Verdict retry{Verdict::Kind::retry, outcome.error().message};
  const Result<void> stored = settle(delivery, retry, {.then = Then::receive_again});
  if (stored || stored.error().code == Errc::conflict) return;  // Or the group took it back.
  note(stored);
  (void)settle(delivery, {.kind = Verdict::Kind::release, .delay = kUnstorableWait}, {});
}

void Runner::note(const Result<void>& outcome) {
  std::unique_lock lock(mutex_);
  const bool began = !failing_.exchange(!outcome) && !outcome;
  failure_ = outcome ? std::nullopt : std::optional(outcome.error());
  lock.unlock();
  const Context& context = member_->group().context();
  if (!began || !context.log || outcome.error().code == Errc::closed) return;
  context.log(LogLevel::error, concat("group ", quote(member_->group().names().group),
                                      " is held up: ", outcome.error().message));
}

std::optional<Error> Runner::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Runner::Turn::~Turn() {
  if (--runner_.turning_ != 0 || !runner_.stopping_) return;
  runner_.finish();
}

// Runs once stopping and no turn is under way, perhaps more than once.
void Runner::finish() {
  member_->group().leave(member_->id());
  const std::lock_guard lock(mutex_);
  finished_ = true;
  idle_.notify_all();
}

void Runner::stop() {
  if (member_->group().context().stamp.forked()) return io::abandon(shared_from_this());
  {
    const Turn counted(*this);
    stopping_ = true;
  }
  const bool from_handler = current_runner == this;
  std::unique_lock lock(mutex_);
  if (!from_handler) idle_.wait(lock, [this] { return finished_; });
  if (std::exchange(threads_stopped_, true)) return;
  lock.unlock();
  for (Slot& slot : slots_)
    slot.thread.stop(from_handler ? io::Worker::Join::no : io::Worker::Join::yes);
}

}  // namespace broker

Subscription& Subscription::operator=(Subscription&& other) noexcept {
  if (this == &other) return *this;
  stop();
  runner_ = std::move(other.runner_);
  return *this;
}

void Subscription::stop() {
  if (const std::shared_ptr<broker::Runner> runner = runner_) runner->stop();
}

std::optional<Error> Subscription::failure() const {
  return runner_ ? runner_->failure() : std::nullopt;
}

}  // namespace spool
