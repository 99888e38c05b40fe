#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <unordered_map>
#include <vector>

#include "broker/held_keys.h"
#include "broker/lanes.h"

namespace spool::broker {

// Names a message that the group has taken from its lane and not finished.
struct Item {
  uint32_t lane = 0;
  uint64_t offset = 0;
  uint64_t key = 0;  // The hash of the key that it holds, or 0. A collision only orders two keys.
};

struct Picked {
  Item item;
  std::shared_ptr<const Chunk> chunk;
  const MessageView* view = nullptr;
};

// Decides which message goes out next, and keeps the group's order: an item holds its key, or its
// queue, from when it is picked until it is finished, however often it is put back in between.
//
// Members draw from outlets. In queue order each has its own, and the lanes are dealt among them;
// otherwise all share the first.
class Dispatcher {
 public:
  Dispatcher(Lanes& lanes, const GroupSettings& settings)
      : lanes_(lanes), settings_(settings), outlets_(1) {}

  void set_outlets(size_t count);

  // The next pick looks at the topics' ends even though there is a backlog.
  void refresh_soon() { stale_ = true; }

  // False if nothing can go out.
  Result<bool> pick(size_t outlet, Picked& picked);

  // To go out next, or once `advance` has reached `due`.
  void put_back(const Picked& picked);
  void put_back(Item item);
  void defer(Item item, Instant due) { deferred_.emplace(due, item); }
  void finish(Item item);

  // Returns when to advance next.
  Instant advance(Instant now);

  bool holds_order(Item item) const { return item.key != 0 || settings_.order == Order::queue; }
  size_t parked() const { return parked_ + deferred_.size(); }
  bool at_bound() const {
    return settings_.order != Order::queue && parked() >= settings_.max_parked;
  }
  bool keeps_any() const;

 private:
  // It does not keep its page alive: ten thousand of them could each pin another.
  struct Waiting {
    Item item;
    std::weak_ptr<const Chunk> chunk{};
    const MessageView* view = nullptr;
  };
  struct Head {
    uint64_t position;
    uint32_t lane;
  };
  struct Outlet {
    std::vector<Head> heads;  // A heap, lowest position first.
    std::deque<Waiting> next;
  };

  Outlet& outlet_of(uint32_t lane) {
    return outlets_[outlets_.size() == 1 ? 0 : lane % outlets_.size()];
  }
  void push_head(uint32_t lane);
  static void replace_first(std::vector<Head>& heads, uint64_t position, uint32_t lane);
  void requeue(uint32_t lane);
  Result<void> load_lanes();
  Result<bool> pick_waiting(Outlet& outlet, Picked& picked);
  bool take_head(Outlet& outlet, Picked& picked);
  void keep_alive(const std::shared_ptr<const Chunk>& chunk);

  Lanes& lanes_;
  const GroupSettings& settings_;
  std::vector<Outlet> outlets_;
  std::vector<uint32_t> unloaded_;
  bool stale_ = true;

  HeldKeys keys_;
  std::unordered_map<uint64_t, std::list<Waiting>> behind_;  // Those of them that have a line.
  size_t parked_ = 0;
  std::multimap<Instant, Item> deferred_;

  // The pages that waiting messages were last taken from, with their sizes, so that few are read
  // twice.
  std::deque<std::pair<std::shared_ptr<const Chunk>, size_t>> kept_;
  size_t kept_bytes_ = 0;
};

}  // namespace spool::broker
