#pragma once

#include "broker/history.h"
#include "spool/consumer.h"

namespace spool::broker {

// The broker's way into the private parts of its public types.
struct Access {
  static Outbox outbox(std::shared_ptr<Router> router) { return Outbox(std::move(router)); }
  static const Batch& batch(const Outbox& outbox) { return outbox.batch_; }
  static Batch& batch(Outbox& outbox) { return outbox.batch_; }

  static DeadLetter dead_letter(std::shared_ptr<const Chunk> chunk, const MessageView* view) {
    return {std::move(chunk), view};
  }
  static Delivery delivery(std::shared_ptr<const Chunk> chunk, const MessageView* view,
                           uint64_t lease, uint32_t attempt) {
    Delivery delivery(std::move(chunk), view);
    delivery.lease_ = lease;
    delivery.attempt_ = attempt;
    return delivery;
  }
  static const Chunk* chunk(const Delivery& delivery) {
    return delivery.chunk_.get();
  }  // Null if moved from.
  static uint64_t lease(const Delivery& delivery) { return delivery.lease_; }
  static bool& settled(Delivery& delivery) { return delivery.settled_; }
  static std::unique_ptr<Outbox>& staged(Delivery& delivery) { return delivery.staged_; }
  static void enter_handler(Delivery& delivery) { delivery.handled_at_ = &delivery; }

  static Consumer consumer(std::shared_ptr<Member> member) { return Consumer(std::move(member)); }
  static Subscription subscription(std::shared_ptr<Runner> runner) {
    return Subscription(std::move(runner));
  }
};

}  // namespace spool::broker
