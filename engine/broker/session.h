#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "broker/attempts.h"
#include "broker/context.h"
#include "broker/dispatcher.h"
#include "broker/leases.h"
#include "spool/delivery.h"

namespace spool::broker {

// A group's deliveries while it has members: handing messages out, and what each verdict does. All
// of it can be dropped and loaded again from the store. Not thread-safe.
class Session {
 public:
  struct Parts {
    Context& context;
    const Names& names;
    const GroupSettings& settings;
    Journal& journal;
    Attempts& attempts;
    Leases& leases;
  };
  struct Taker {
    uint64_t member = 0;
    size_t outlet = 0;
    bool leased = true;  // False for a handler, whose lease does not run.
  };

  Session(Parts parts, Selector selector, std::weak_ptr<Group> group);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  // Appends up to `max`. After an error there are none.
  Result<void> receive(const Taker& taker, size_t max, std::vector<Delivery>& out);
  bool ready(size_t outlet);

  // If it fails, the lease stands.
  Result<void> settle(Lease& lease, const Verdict& verdict, Batch* staged);
  void acknowledge(Lease& lease);
  void renew(Lease& lease);

  // Releases a member's deliveries, or with 0 all.
  void release_all(uint64_t member);

  // Ends the leases and backoffs that have run out, and returns each such lease's member.
  std::vector<uint64_t> advance();
  Instant next_event() const { return next_event_; }

  // Acknowledgements that are only in memory.
  uint64_t unflushed() const { return acknowledged_ - flushed_; }
  uint64_t acknowledged() const { return acknowledged_; }
  void flushed_up_to(uint64_t count) {
    flushed_ = std::max(flushed_, std::min(count, acknowledged_));
  }

  Dispatcher& dispatcher() { return dispatcher_; }
  bool suspects_remain() const { return lanes_.old_messages_unread() || dispatcher_.keeps_any(); }
  std::string why_waiting() const;

 private:
  struct Offer {
    Picked picked;
    uint32_t attempt = 0;
    bool suspect = false;
    bool prime_suspect = false;
    bool first_delivery = false;
  };

  Result<bool> offer(size_t outlet, Offer& next);
  Result<bool> screen(Offer& next);
  Result<bool> charge(const Offer& next);
  Result<void> retry(Lease& lease, const Verdict& verdict, bool in_place);
  Result<void> move_to(const std::string& topic, Item item, uint32_t attempts,
                       std::string_view error, std::chrono::milliseconds delay);
  void release(Lease& lease, std::chrono::milliseconds delay);
  void put_back(Item item, std::chrono::milliseconds delay);
  Result<void> record(Item item, uint64_t position, const Tried& tried);
  void finish(Lease& lease);
  void end(Lease& lease);
  void expect_event(Instant at);

  Context& context_;
  const Names& names_;
  const GroupSettings& settings_;
  Journal& journal_;
  Attempts& attempts_;
  Leases& leases_;
  Lanes lanes_;
  Dispatcher dispatcher_;

  std::unordered_set<uint64_t>
      waited_;  // Positions whose backoff is counted on the monotonic clock.
  Instant next_event_ = Instant::max();
  bool suspect_out_ = false;
  bool suspect_waits_ = false;
  uint64_t acknowledged_ = 0;
  uint64_t flushed_ = 0;
};

}  // namespace spool::broker
