#include "cli/feed.h"

#include <algorithm>

#include "cli/interrupt.h"

namespace spool::cli {

Feed::Feed(Consumer& consumer, const Limits& limits)
    : consumer_(consumer),
      limits_(limits),
      left_(limits.messages),
      keeper_([this](const std::stop_token& stop) { keep_leases(stop); }) {}

void Feed::work(size_t batch, const std::function<void(std::span<Delivery>)>& handle) {
  try {
    while (const auto taken = take(batch)) {
      handle(**taken);
      finish(*taken);
    }
  } catch (...) {
    interruption().request_stop();
    throw;
  }
}

std::optional<Feed::Batches::iterator> Feed::take(size_t batch) {
  const std::lock_guard turn(turn_);
  while (left_ > 0 && !interruption().stop_requested()) {
    std::unique_lock lock(mutex_);
    std::stop_source alarm = alarm_ = std::stop_source();
    // A busy worker may yet free the next message of its key.
    const Duration wait = out_.empty() ? limits_.wait : kForever;
    lock.unlock();

    const std::stop_callback forward(interruption().get_token(), [&] { alarm.request_stop(); });
    auto received = consumer_.receive(
        {.max = std::min<uint64_t>(batch, left_), .wait = wait, .stop = alarm.get_token()});
    if (!received && received.error().code == Errc::cancelled) continue;
    std::vector<Delivery> deliveries = must(std::move(received));
    left_ = deliveries.empty() ? 0 : left_ - deliveries.size();
    if (deliveries.empty()) break;
    lock.lock();
    return out_.insert(out_.end(), std::move(deliveries));
  }
  return std::nullopt;
}

void Feed::finish(Batches::iterator batch) {
  const std::lock_guard lock(mutex_);
  out_.erase(batch);
  alarm_.request_stop();
}

void Feed::keep_leases(const std::stop_token& stop) {
  Clock& clock = system_clock();
  while (!stop.stop_requested()) {
    clock.sleep_until(clock.deadline_after(std::max(limits_.lease / 4, Duration(1))), stop);
    const std::lock_guard lock(mutex_);
    for (std::vector<Delivery>& batch : out_) {
      for (Delivery& delivery : batch) (void)delivery.renew();  // It may have been settled.
    }
  }
}

}  // namespace spool::cli
