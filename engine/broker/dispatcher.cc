#include "broker/dispatcher.h"

#include <algorithm>

#include "io/bytes.h"

namespace spool::broker {
namespace {

constexpr size_t kMaxKeptBytes = size_t{16} << 20;
constexpr auto kLater = [](const auto& a, const auto& b) { return a.position > b.position; };

// Retries go first: they have waited already, and a backlog must not stretch their backoff.
uint64_t rank_of(const Lane& lane) { return lane.retries ? 0 : lane.head().position(); }

}  // namespace

void Dispatcher::set_outlets(size_t count) {
  for (Outlet& old : std::exchange(outlets_, std::vector<Outlet>(count))) {
    for (const Head& head : old.heads) push_head(head.lane);
    for (Waiting& waiting : old.next)
      outlet_of(waiting.item.lane).next.push_back(std::move(waiting));
  }
}

void Dispatcher::push_head(uint32_t lane) {
  lanes_[lane].state = Lane::State::ready;
  std::vector<Head>& heads = outlet_of(lane).heads;
  heads.push_back({rank_of(lanes_[lane]), lane});
  std::ranges::push_heap(heads, kLater);
}

// Half the work of a pop and a push, which is done for every message.
void Dispatcher::replace_first(std::vector<Head>& heads, uint64_t position, uint32_t lane) {
  size_t at = 0;
  for (size_t child = 1; child < heads.size(); child = (2 * at) + 1) {
    if (child + 1 < heads.size())
      child += heads[child + 1].position < heads[child].position ? 1U : 0U;
    if (position <= heads[child].position) break;
    heads[at].position = heads[child].position;
    heads[at].lane = heads[child].lane;
    at = child;
  }
  heads[at].position = position;
  heads[at].lane = lane;
}

void Dispatcher::requeue(uint32_t lane) {
  if (lanes_.next_in_page(lane)) return push_head(lane);
  lanes_[lane].state = Lane::State::unloaded;
  unloaded_.push_back(lane);
}

// A lane that fails stays on the list, since picking past it could break the order of a key.
Result<void> Dispatcher::load_lanes() {
  for (; !unloaded_.empty(); unloaded_.pop_back()) {
    SPOOL_ASSIGN(const bool found, lanes_.seek_head(unloaded_.back()));
    lanes_[unloaded_.back()].state = Lane::State::resting;
    if (found) push_head(unloaded_.back());
  }
  return {};
}

Result<bool> Dispatcher::pick_waiting(Outlet& outlet, Picked& picked) {
  const Waiting& waiting = outlet.next.front();
  picked = {waiting.item, waiting.chunk.lock(), waiting.view};
  if (!picked.chunk) {
    SPOOL_ASSIGN(picked.chunk, lanes_.reread(waiting.item.lane, waiting.item.offset));
    picked.view = &picked.chunk->page[0];
  }
  outlet.next.pop_front();
  return true;
}

// False if the message was parked behind its key.
bool Dispatcher::take_head(Outlet& outlet, Picked& picked) {
  const uint32_t number = outlet.heads.front().lane;
  Lane& lane = lanes_[number];
  const MessageView& message = lane.head();
  ++lane.index;
  Item& item = picked.item;
  item.lane = number;
  item.offset = lane.next++;
  item.key = 0;
  picked.view = &message;

  bool free = true;
  if (const std::string_view key = settings_.order == Order::key ? message.key() : "";
      !key.empty()) {
    // A resent dead letter is in the retry topic, but its key is still that of its origin.
    const uint64_t topic =
        lane.retries ? io::hash(History::of(*lane.chunk, message).topic) : lane.topic;
    item.key = io::hash(key, topic) | 1;
    free = keys_.insert(item.key);
    if (!free) {
      behind_[item.key].push_back({item, lane.chunk, &message});
      ++parked_;
      keep_alive(lane.chunk);
    }
  }
  if (free) picked.chunk = lane.chunk;

  const bool holds = settings_.order == Order::queue;
  if (!holds && lanes_.next_in_page(number)) {
    replace_first(outlet.heads, rank_of(lane), number);
    return free;
  }
  std::ranges::pop_heap(outlet.heads, kLater);
  outlet.heads.pop_back();
  lane.state = holds ? Lane::State::held : Lane::State::unloaded;
  if (!holds) unloaded_.push_back(number);
  return free;
}

Result<bool> Dispatcher::pick(size_t outlet_number, Picked& picked) {
  Outlet& outlet = outlets_[outlet_number];
  if (!outlet.next.empty()) return pick_waiting(outlet, picked);
  for (bool refreshed = false; !at_bound();) {
    if (!unloaded_.empty()) SPOOL_TRY(load_lanes());
    if (stale_ || (outlet.heads.empty() && !refreshed)) {
      SPOOL_TRY(lanes_.refresh(unloaded_));
      stale_ = false;
      refreshed = true;
    } else if (outlet.heads.empty()) {
      break;
    } else if (take_head(outlet, picked)) {
      return true;
    }
  }
  return false;
}

void Dispatcher::keep_alive(const std::shared_ptr<const Chunk>& chunk) {
  if (std::exchange(chunk->kept, true)) return;
  constexpr size_t kBytesPerMessage = 128;
  size_t bytes = 0;
  for (const MessageView& message : chunk->page) bytes += message.body().size() + kBytesPerMessage;
  kept_.emplace_back(chunk, bytes);
  for (kept_bytes_ += bytes; kept_bytes_ > kMaxKeptBytes; kept_.pop_front())
    kept_bytes_ -= kept_.front().second;
}

void Dispatcher::put_back(const Picked& picked) {
  outlet_of(picked.item.lane).next.push_front({picked.item, picked.chunk, picked.view});
}

void Dispatcher::put_back(Item item) { outlet_of(item.lane).next.push_back({item}); }

void Dispatcher::finish(Item item) {
  if (settings_.order == Order::queue) return requeue(item.lane);
  if (item.key == 0) return;
  const auto line = parked_ == 0 ? behind_.end() : behind_.find(item.key);
  if (line == behind_.end()) {
    keys_.erase(item.key);
    if (!keys_.empty() || kept_.empty()) return;
    kept_.clear();
    kept_bytes_ = 0;
    return;
  }
  outlets_.front().next.push_back(std::move(line->second.front()));
  line->second.pop_front();
  if (line->second.empty()) behind_.erase(line);
  --parked_;
}

Instant Dispatcher::advance(Instant now) {
  for (; !deferred_.empty() && deferred_.begin()->first <= now;
       deferred_.erase(deferred_.begin())) {
    put_back(deferred_.begin()->second);
  }
  return deferred_.empty() ? Instant::max() : deferred_.begin()->first;
}

bool Dispatcher::keeps_any() const {
  return parked() != 0 ||
         std::ranges::any_of(outlets_, [](const Outlet& outlet) { return !outlet.next.empty(); });
}

}  // namespace spool::broker
