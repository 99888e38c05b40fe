#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spool/consumer.h"
#include "spool/group.h"
#include "spool/outbox.h"
#include "spool/store.h"

namespace spool {
namespace broker {
class Service;
}  // namespace broker

struct DeadLetterQuery {
  size_t max = 1024;
  uint64_t from = 0;  // The lowest number wanted.
};

// Producers and consumer groups on a `Store` of its own, whose rules for threads, errors, closing
// and forking it shares. Each group gets every message of its topics at least once, and its members
// share them. Topics whose names start with "%RETRY%" or "%DLQ%" are the broker's.
class Broker {
 public:
  [[nodiscard]] static Result<Broker> open(const std::string& directory,
                                           const Options& options = {});

  // A broker that was moved from may only be assigned to or destroyed.
  Broker(Broker&&) noexcept = default;
  Broker& operator=(Broker&& other) noexcept;
  ~Broker();

  // Stores the verdicts given so far, ends all memberships, and closes the store.
  Result<void> close();

  // For reading by offset, and for listing topics and timers.
  const Store& store() const;

  // As for `Store`. Deleting a topic takes back every unsettled delivery of the groups that read
  // it.
  [[nodiscard]] Result<Topic> create_topic(std::string_view name, TopicOptions options = {});
  [[nodiscard]] Result<Topic> grow_topic(std::string_view name, uint32_t queues);
  [[nodiscard]] Result<void> delete_topic(std::string_view name);
  [[nodiscard]] Result<void> set_delay_levels(std::span<const std::chrono::milliseconds> levels);

  // Sending. As with the store, the plain forms return once flushed.

  [[nodiscard]] Result<Placement> send(std::string_view topic, const Message& message,
                                       const Route& route = {});
  [[nodiscard]] Result<Ticket> send_async(std::string_view topic, const Message& message,
                                          const Route& route = {}, WhenFull full = WhenFull::wait);

  // Returns how many timers it cancelled: none if it came too late.
  [[nodiscard]] Result<size_t> cancel(std::string_view topic, std::string_view id);

  Outbox outbox() const;
  [[nodiscard]] Result<Receipt> commit(const Outbox& outbox);
  [[nodiscard]] Result<Ticket> commit_async(const Outbox& outbox, WhenFull full = WhenFull::wait);

  // Receiving. Both create the group if it is new; its topics must exist then.

  [[nodiscard]] Result<Consumer> join(const GroupOptions& options);
  [[nodiscard]] Result<Subscription> subscribe(const GroupOptions& options, Handler handler);

  // Groups.

  [[nodiscard]] Result<GroupInfo> group(std::string_view name) const;
  [[nodiscard]] Result<std::vector<GroupInfo>> groups() const;  // By name.

  // Creates the group, or changes whatever is given. A new subscription holds for the members at
  // once, and takes back their unsettled deliveries.
  [[nodiscard]] Result<GroupInfo> update_group(const GroupOptions& options);

  // Also takes back unsettled deliveries and drops pending retries. Dead letters stay.
  [[nodiscard]] Result<void> reset_group(std::string_view name, const Start& to);

  // A paused group hands nothing out, also after a reopen. What is out can still be settled.
  [[nodiscard]] Result<void> pause_group(std::string_view name);
  [[nodiscard]] Result<void> resume_group(std::string_view name);

  // With its retries and dead letters. `Errc::conflict` while it has members.
  [[nodiscard]] Result<void> delete_group(std::string_view name);

  // Dead letters, oldest first. Resending gives them to this group alone, with all their retries.
  // The last two take those numbered, or without numbers all, and return how many that was.

  [[nodiscard]] Result<std::vector<DeadLetter>> dead_letters(
      std::string_view group, const DeadLetterQuery& query = {}) const;
  [[nodiscard]] Result<size_t> resend_dead_letters(
      std::string_view group, const std::optional<std::vector<uint64_t>>& numbers = {});
  [[nodiscard]] Result<size_t> purge_dead_letters(
      std::string_view group, const std::optional<std::vector<uint64_t>>& numbers = {});

  // For tests that move the clock: releases due timers and retries, ends leases that have run out,
  // finishes commits, and posts the work that is ready to the executors. Never sleeps. Without
  // `Options::threads` it also runs the handlers that have no executor, until nothing is left.
  [[nodiscard]] Result<void> run_due();

 private:
  explicit Broker(std::shared_ptr<broker::Service> service) : service_(std::move(service)) {}

  std::shared_ptr<broker::Service> service_;
};

}  // namespace spool
