// Brokers to test on, each with a manual clock and the topic "t" of two queues.
#pragma once

#include "spool/broker.h"
#include "support/fixtures.h"

namespace spool::test {

template <class Messages>
Strings bodies_of(const Messages& messages) {
  Strings all;
  for (const auto& message : messages) all.emplace_back(message.body());
  return all;
}

class BrokerFixture : public ::testing::Test {
 protected:
  explicit BrokerFixture(bool threads)
      : options_{.memory_budget = size_t{256} << 10,
                 .segment_bytes = uint64_t{64} << 10,
                 .disk = &disk,
                 .clock = &clock,
                 .threads = threads},
        broker(open()) {
    must(broker.create_topic("t", {.queues = 2}));
  }

  void reopen() {
    must(broker.close());
    broker = open();
  }
  void restart_after_crash() {
    (void)broker.close();  // The disk is down, so it stores nothing.
    disk.restart();
    broker = open();
  }
  void advance(std::chrono::milliseconds by) {
    clock.advance(by);
    must(broker.run_due());
  }

  void send(Parts bodies, std::string_view key = {}) {
    for (const std::string_view body : bodies) must(broker.send("t", {.body = body, .key = key}));
  }

  // By default to the group "g", which reads "t".
  static GroupOptions named(GroupOptions options) {
    if (options.group.empty()) options.group = "g";
    if (options.topics.empty()) options.topics = {"t"};
    return options;
  }
  Consumer join(GroupOptions options = {}) { return must(broker.join(named(std::move(options)))); }
  Subscription subscribe(GroupOptions options, Handler handler) {
    return must(broker.subscribe(named(std::move(options)), std::move(handler)));
  }
  GroupInfo info(std::string_view group = "g") {
    must(broker.run_due());
    return must(broker.group(group));
  }
  std::vector<DeadLetter> letters(std::string_view group = "g") {
    must(broker.run_due());
    return must(broker.dead_letters(group));
  }

  static std::vector<Delivery> take(Consumer& consumer) {
    return must(consumer.receive({.max = 2000}));
  }
  static Delivery take_one(Consumer& consumer) { return std::move(must(consumer.receive()).at(0)); }

  // Acknowledges all that comes without waiting.
  static Strings drain(Consumer& consumer) {
    Strings all;
    for (auto taken = take(consumer); !taken.empty(); taken = take(consumer)) {
      for (const Delivery& delivery : taken) all.emplace_back(delivery.body());
      must(consumer.ack(taken));
    }
    return all;
  }
  Strings drain_group(GroupOptions options = {}) {
    Consumer consumer = join(std::move(options));
    return drain(consumer);
  }

  SimDisk disk;
  testing::ManualClock clock;

 private:
  Broker open() const { return must(Broker::open("/broker", options_)); }

  Options options_;

 protected:
  Broker broker;
};

// Nothing happens until a call waits or `run_due` is called.
class SteppedBroker : public BrokerFixture {
 protected:
  SteppedBroker() : BrokerFixture(false) {}
};

}  // namespace spool::test
