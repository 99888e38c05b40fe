#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "broker/session.h"

namespace spool::broker {

// One consumer group: its members, who of them is waiting, and the lock over its session. Members
// and leases are plain numbers. Thread-safe; users' code never runs under its lock.
class Group : public std::enable_shared_from_this<Group> {
 public:
  using Lock = std::unique_lock<std::mutex>;

  // `wake` is called once, when there is something to receive. It replaces any with this `id`.
  struct Waiter {
    uint64_t member = 0;
    const void* id = nullptr;
    std::function<void()> wake{};
    Instant not_before = Instant::min();
  };

  struct Settling {
    enum class Then { wait, go_on, receive_again } then = Then::go_on;
    Settled settled{};
  };

  Group(std::shared_ptr<Context> context, std::string_view name, GroupSettings settings);

  Context& context() const { return *context_; }
  const Names& names() const { return names_; }

  Result<uint64_t> join(bool leased);
  void leave(uint64_t member);

  Result<void> receive(uint64_t member, size_t max, std::vector<Delivery>& out);

  // An empty `wake` only withdraws the last, and waits for one of its member that has begun.
  void await(Waiter waiter);

  // One verdict for all; `staged` goes with a single lease.
  Result<void> settle(std::span<const uint64_t> leases, const Verdict& verdict, Batch* staged,
                      Settling how);
  Result<void> renew(uint64_t lease);

  void topics_changed(std::span<const std::string> topics);

  // Does what has fallen due, and returns when to call again. With `thoroughly`, it also commits
  // all verdicts and waits for wake-ups that other threads have begun.
  Instant keep_time(bool thoroughly);

  void close();

  // Administration, under the lock. `unload` takes back every delivery and leaves the store showing
  // all that the group has done; the next receive starts afresh from there.

  Lock lock() { return Lock(mutex_); }
  const GroupSettings& settings(const Lock&) const { return settings_; }
  void set_settings(const Lock&, GroupSettings settings);
  size_t members(const Lock&) const { return members_.size(); }
  Result<void> unload(const Lock&);
  void describe(const Lock&, GroupInfo& info);

 private:
  struct Membership {
    uint64_t id;
    bool leased;
    bool silent = false;  // It has let a lease run out, and not been heard from since.
  };
  using Wake = std::pair<std::thread::id, uint64_t>;  // Who is waking which member.

  Result<void> load();
  void deal_outlets();
  void advance();
  void hear_from(uint64_t member);
  void await_wakes(Lock& lock, std::optional<uint64_t> member);
  Result<std::optional<Session::Taker>> taker(uint64_t member);
  Result<Lease*> find_lease(uint64_t id);
  void flush_if_idle();
  void flushed(const Result<Receipt>& outcome);
  void wake_ready(Lock& lock);

  const std::shared_ptr<Context> context_;
  const Names names_;

  std::mutex mutex_;
  GroupSettings settings_;
  Journal journal_;
  Attempts attempts_;
  Leases leases_;
  std::optional<Session> session_;
  std::optional<Error> failure_;  // Nothing more goes out.
  uint64_t expired_leases_ = 0;

  std::vector<Membership> members_;  // Oldest first, and the silent last.
  uint64_t joins_ = 0;
  std::vector<Waiter> waiters_;
  std::vector<Wake> waking_;
  std::condition_variable woken_;

  // One flush is watched at a time; what gathers meanwhile goes when it ends.
  bool flushing_ = false;
  uint64_t watched_acknowledged_ = 0;
  Instant flush_again_at_ = Instant::max();
};

}  // namespace spool::broker
