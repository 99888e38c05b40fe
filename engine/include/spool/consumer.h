#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "spool/delivery.h"

namespace spool {
namespace broker {
class Member;
class Runner;
}  // namespace broker

struct ReceiveOptions {
  size_t max = 1;
  std::chrono::milliseconds wait{0};  // For the first. When it runs out there are none.
  std::stop_token stop{};             // Ends the wait with `Errc::cancelled`.
};

// A member of a group that asks for its messages. It leaves when destroyed, and what it has not
// settled goes to the others at once. Safe to call from any thread.
class Consumer {
 public:
  // Never two messages that must be in order, such as two with one key: the second comes once the
  // first is settled.
  [[nodiscard]] Result<std::vector<Delivery>> receive(const ReceiveOptions& options = {});

  // For an event loop: calls `ready` once, when a `receive` without a wait has a message or an
  // error to give, perhaps before returning. It runs on any thread, so it should only post to the
  // loop. A later call replaces it. An empty one cancels it, and like leaving waits if it has
  // begun.
  void when_ready(std::function<void()> ready);

  // Acknowledges all of them, as `Delivery::ack` and `settle_async` do, but much faster. If some
  // cannot be, the rest still are, and the first error comes back.
  [[nodiscard]] Result<void> ack(std::span<Delivery> deliveries);
  [[nodiscard]] Result<void> ack_async(std::span<Delivery> deliveries, Settled settled = {});

 private:
  friend struct broker::Access;
  explicit Consumer(std::shared_ptr<broker::Member> member) : member_(std::move(member)) {}

  std::shared_ptr<broker::Member> member_;
};

// Success acknowledges the delivery, unless it was settled or moved away. An error or an exception
// retries it. A handler keeps its lease for as long as it runs.
using Handler = std::function<Result<void>(Delivery&)>;

// A member of a group that calls a handler.
class Subscription {
 public:
  Subscription(Subscription&&) noexcept = default;
  Subscription& operator=(Subscription&& other) noexcept;
  ~Subscription() { stop(); }

  // Waits for running handlers, then leaves. From a handler it does not wait.
  void stop();

  // Why it cannot receive, such as a damaged message or a failed disk; it is logged too.
  std::optional<Error> failure() const;

 private:
  friend struct broker::Access;
  explicit Subscription(std::shared_ptr<broker::Runner> runner) : runner_(std::move(runner)) {}

  std::shared_ptr<broker::Runner> runner_;
};

}  // namespace spool
