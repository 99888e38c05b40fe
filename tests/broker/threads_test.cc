// Handlers, waits and lifetimes, with the broker's threads running.
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>

#include "broker/fixture.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;

template <class T>
class Channel {
 public:
  void push(T value) {
    const std::lock_guard lock(mutex_);
    values_.push_back(std::move(value));
    filled_.notify_all();
  }
  // The limit only turns a hang into a failure.
  T pop() {
    std::unique_lock lock(mutex_);
    if (!filled_.wait_for(lock, 60s, [this] { return !values_.empty(); }))
      throw std::runtime_error("nothing came");
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }
  size_t size() {
    const std::lock_guard lock(mutex_);
    return values_.size();
  }

 private:
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<T> values_;
};

class WithThreads : public BrokerFixture {
 protected:
  WithThreads() : BrokerFixture(true) {}
  void TearDown() override { must(broker.close()); }

  Executor executor() {
    return [this](std::function<void()> task) { tasks.push(std::move(task)); };
  }
  void run_loop() {
    for (must(broker.run_due()); tasks.size() != 0; must(broker.run_due())) {
      while (tasks.size() != 0) tasks.pop()();
    }
  }

  Channel<std::function<void()>> tasks;
  Channel<std::string> events;
};

TEST_F(WithThreads, BillingOnAnExecutorCancelsOnlyTheUnpaidOrderOnTime) {
  Strings cancelled;
  const Subscription billing = subscribe(
      {.tags = "order || pay || timeout", .executor = executor()},
      [&](Delivery& d) -> Result<void> {
        const std::string timer = "unpaid/" + std::string(d.key());
        if (d.tag() == "order")
          return d.send("t", {.tag = "timeout", .key = d.key(), .id = timer, .delay = 30min});
        if (d.tag() == "timeout") {
          cancelled.emplace_back(d.key());
          return {};
        }
        if (d.body() == "forged") return d.dead_letter("bad payment");
        return d.cancel("t", timer).and_then([&] {
          return d.send("t", {.body = d.key(), .tag = "logistics", .key = d.key()});
        });
      });
  for (const char* key : {"41", "42"}) must(broker.send("t", {.tag = "order", .key = key}));
  must(broker.send("t", {.body = "10 EUR", .tag = "pay", .key = "41"}));
  must(broker.send("t", {.body = "forged", .tag = "pay", .key = "42"}));
  run_loop();
  clock.advance(30min - 1ms);
  run_loop();
  EXPECT_EQ(cancelled, Strings{});
  clock.advance(1ms);
  run_loop();
  EXPECT_EQ(cancelled, Strings{"42"});
  EXPECT_EQ(bodies_of(letters()), Strings{"forged"});
  EXPECT_EQ(drain_group({.group = "shipping", .tags = "logistics"}), Strings{"41"});
}

TEST_F(WithThreads, ErrorsAndExceptionsAreFailuresThatDropWhatWasStaged) {
  send({"error", "exception", "int"});
  const Subscription failing =
      subscribe({.retry = {.max_retries = 0}, .executor = executor()}, [](Delivery& delivery) {
        must(delivery.send("t", {"staged"}));
        if (delivery.body() == "exception") throw std::runtime_error("thrown");
        if (delivery.body() == "int") throw 1;
        return Result<void>(failure("returned"));
      });
  run_loop();
  Strings errors;
  for (const DeadLetter& letter : letters()) errors.emplace_back(letter.error());
  EXPECT_EQ(errors, (Strings{"returned", "thrown",
                             "the handler threw something other than a std::exception"}));
  EXPECT_EQ(drain_group({.group = "other"}), (Strings{"error", "exception", "int"}));
}

TEST_F(WithThreads, APoolRetriesByItselfOnceTheBackoffHasPassed) {
  const Subscription pool = subscribe({.retry = {.backoff = {{1s}}}}, [&](Delivery& delivery) {
    if (delivery.attempt() == 1) must(delivery.retry());
    events.push(std::string(delivery.key()) + std::to_string(delivery.attempt()));
    return Result<void>();
  });
  for (const std::string key : {"key", ""}) {
    send({"m"}, key);
    EXPECT_EQ(events.pop(), key + "1");
    clock.advance(1s);
    EXPECT_EQ(events.pop(), key + "2");
  }
}

TEST_F(WithThreads, ARunningHandlerKeepsItsLeaseWhileOtherKeysGoOn) {
  Channel<bool> gate;
  Subscription pool = subscribe({.lease = 1s, .workers = 2}, [&](Delivery& delivery) {
    events.push(std::string(delivery.body()));
    if (delivery.body() == "slow") gate.pop();
    return Result<void>();
  });
  send({"slow", "behind"}, "a");
  EXPECT_EQ(events.pop(), "slow");
  advance(1h);
  send({"beside"}, "b");
  EXPECT_EQ(events.pop(), "beside");
  gate.push(true);
  EXPECT_EQ(events.pop(), "behind");
  pool.stop();
  EXPECT_EQ(info().expired_leases, 0U);
  EXPECT_EQ(info().lag, 0U);
}

TEST_F(WithThreads, ADeliveryMovedAwayIsLeasedAndSettledFromAnotherThread) {
  Channel<Delivery> moved;
  send({"m"});
  const Subscription member =
      subscribe({.lease = 1s, .executor = executor()}, [&](Delivery& delivery) {
        moved.push(std::move(delivery));
        return Result<void>();
      });
  run_loop();
  clock.advance(1s);
  run_loop();
  ASSERT_EQ(moved.size(), 2U);
  std::jthread([&] {
    EXPECT_TRUE(fails(moved.pop().ack(), Errc::conflict));
    must(moved.pop().settle_async(
        {}, [&](const Result<void>& stored) { events.push(stored ? "stored" : "failed"); }));
  }).join();
  EXPECT_EQ(events.pop(), "stored");
  EXPECT_EQ(info().lag, 0U);
}

TEST_F(WithThreads, WhenReadyFiresOnceForAMatchUnlessReplacedOrCancelled) {
  Consumer consumer = join({.tags = "wanted"});
  consumer.when_ready([&] { events.push("replaced"); });
  consumer.when_ready([&] { events.push("ready"); });
  send({"unwanted"});
  must(broker.run_due());
  EXPECT_EQ(events.size(), 0U);
  must(broker.send("t", {.body = "0", .tag = "wanted"}));
  EXPECT_EQ(events.pop(), "ready");
  EXPECT_EQ(drain(consumer), Strings{"0"});
  consumer.when_ready([&] { events.push("cancelled"); });
  consumer.when_ready({});
  must(broker.send("t", {.body = "1", .tag = "wanted"}));
  must(broker.run_due());
  EXPECT_EQ(events.size(), 0U);
}

TEST_F(WithThreads, AWaitingStandbyIsWokenByATakeoverAndByAResume) {
  send({"m"});
  std::optional<Consumer> active = join({.exclusive = true});
  Consumer standby = join();
  standby.when_ready([&] { events.push("takeover"); });
  EXPECT_EQ(events.size(), 0U);
  active.reset();
  EXPECT_EQ(events.pop(), "takeover");
  must(broker.pause_group("g"));
  standby.when_ready([&] { events.push("resumed"); });
  EXPECT_EQ(events.size(), 0U);
  must(broker.resume_group("g"));
  EXPECT_EQ(events.pop(), "resumed");
}

TEST_F(WithThreads, ABlockedReceiveEndsWithAMessageATimeoutACancelOrTheClose) {
  Consumer consumer = join({.lease = 24h * 365});
  std::stop_source stop;
  const auto receive = [&](const ReceiveOptions& options) {
    return std::async(std::launch::async, [&, options] { return consumer.receive(options); });
  };
  auto timed = receive({.wait = 1s});
  // The wait counts from whenever its thread gets there.
  while (timed.wait_for(0s) != std::future_status::ready) {
    clock.advance(1ms);
    std::this_thread::yield();
  }
  EXPECT_EQ(must(timed.get()).size(), 0U);
  EXPECT_GE(clock.now(), testing::ManualClock::kDefaultStart + 1s);

  auto fed = receive({.wait = kForever});
  send({"m"});
  EXPECT_EQ(bodies_of(must(fed.get())), Strings{"m"});

  auto cancelled = receive({.wait = kForever, .stop = stop.get_token()});
  auto closed = receive({.wait = kForever});
  must(broker.run_due());
  stop.request_stop();
  EXPECT_TRUE(fails(cancelled.get(), Errc::cancelled));
  must(broker.close());
  EXPECT_TRUE(fails(closed.get(), Errc::closed));
}

TEST_F(WithThreads, AHandlerThatDestroysItsSubscriptionStillAcknowledgesItsMessage) {
  std::optional<Subscription> own;
  own = subscribe({.exclusive = true, .workers = 2}, [&](Delivery&) {
    own.reset();
    events.push("destroyed");
    return Result<void>();
  });
  Consumer standby = join();
  send({"0", "1"}, "key");
  EXPECT_EQ(events.pop(), "destroyed");
  EXPECT_EQ(bodies_of(must(standby.receive({.wait = kForever}))), Strings{"1"});
}

TEST_F(WithThreads, AHandlerThatClosesTheBrokerGetsItsMessageAgainAfterAReopen) {
  send({"0", "1"}, "key");
  Subscription closer = subscribe({.workers = 2}, [&](Delivery& delivery) {
    if (delivery.body() == "1") events.push(broker.close() ? "closed" : "failed");
    return Result<void>();
  });
  EXPECT_EQ(events.pop(), "closed");
  closer.stop();
  reopen();
  EXPECT_EQ(drain_group(), Strings{"1"});
}

TEST_F(WithThreads, MembersAndDeliveriesThatOutliveTheBrokerSayItIsClosed) {
  send({"m"});
  Consumer consumer = join();
  Delivery delivery = take_one(consumer);
  const Subscription idle =
      subscribe({.executor = executor()}, [](Delivery&) { return Result<void>(); });
  reopen();
  run_loop();
  EXPECT_EQ(delivery.body(), "m");
  EXPECT_TRUE(fails(delivery.ack(), Errc::closed));
  EXPECT_TRUE(fails(consumer.receive(), Errc::closed));
  EXPECT_EQ(idle.failure().value().code, Errc::closed);
  EXPECT_EQ(drain_group(), Strings{"m"});
}

TEST_F(WithThreads, KeysStayInOrderWhileMembersComeAndGoHandlersFailAndTheTopicGrows) {
  constexpr size_t kKeys = 8;
  constexpr size_t kEach = 250;
  std::vector<Strings> handled(kKeys);  // Unlocked: only the broker keeps handlers apart.
  const Handler handler = [&](Delivery& delivery) -> Result<void> {
    if (delivery.offset() % 7 == 0 && delivery.attempt() == 1) return failure("once");
    Strings& bodies = handled[std::stoul(std::string(delivery.key()))];
    bodies.emplace_back(delivery.body());
    if (bodies.size() == kEach) events.push("complete");
    return {};
  };
  const GroupOptions options{.retry = {.backoff = {{0ms}}}, .max_parked = 50, .workers = 3};
  Subscription steady = subscribe(options, handler);
  std::vector<std::jthread> producers;
  for (const std::string& key : numbered_range(0, kKeys)) {
    producers.emplace_back([this, key] {
      for (const std::string& body : numbered_range(0, kEach))
        must(broker.send_async("t", {.body = body, .key = key}));
    });
  }
  for (uint32_t queues = 3; queues < 11; ++queues) {
    const Subscription passing = subscribe(options, handler);
    must(broker.grow_topic("t", queues));
  }
  for (size_t key = 0; key < kKeys; ++key) events.pop();
  steady.stop();
  for (const Strings& bodies : handled) EXPECT_EQ(bodies, numbered_range(0, kEach));
  EXPECT_EQ(info().lag, 0U);
}

}  // namespace
}  // namespace spool::test
