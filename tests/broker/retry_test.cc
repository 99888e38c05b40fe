// Failures, leases, crashes in handlers, and dead letters.
#include <set>

#include "broker/fixture.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Retries = SteppedBroker;
using DeadLetters = SteppedBroker;

class RetriesInOrder : public SteppedBroker, public ::testing::WithParamInterface<Order> {
 protected:
  // Fails the only message this often, reopening each time.
  void fail_across_reopens(uint32_t limit, uint32_t times) {
    for (uint32_t attempt = 1; attempt <= times; ++attempt) {
      Consumer consumer = join({.order = GetParam(), .retry = {.max_retries = limit}});
      Delivery delivery = take_one(consumer);
      ASSERT_EQ(delivery.attempt(), attempt);
      must(delivery.retry("error " + std::to_string(attempt)));
      reopen();
      if (attempt <= limit) advance(2h);
    }
  }

  // Runs two groups until a life ends without a kill. Returns what their handlers finished.
  std::set<std::string> live_with_killer(uint32_t limit, int& kills) {
    std::set<std::string> finished;
    for (kills = 0; kills < 30; ++kills) {
      const auto member = [&](const std::string& group) {
        return subscribe(
            {.group = group, .order = GetParam(), .retry = {.max_retries = limit}, .workers = 3},
            [&, group](Delivery& delivery) {
              if (group == "g" && delivery.body() == "killer") disk.kill();
              if (!disk.down()) finished.insert(group + "/" + std::string(delivery.body()));
              return Result<void>();
            });
      };
      const Subscription other = member("bystander");
      const Subscription own = member("g");
      if (broker.run_due() && !disk.down()) break;
      restart_after_crash();
    }
    return finished;
  }
};
INSTANTIATE_TEST_SUITE_P(Each, RetriesInOrder,
                         ::testing::Values(Order::key, Order::queue, Order::none),
                         [](const auto& tested) { return std::string(to_string(tested.param)); });

TEST_P(RetriesInOrder, ByDefaultSixteenWaitOnLevelsThreeToEighteen) {
  send({"m"}, "key");
  Consumer consumer = join({.order = GetParam()});
  for (const milliseconds wait :
       std::vector<milliseconds>{10s, 30s, 1min, 2min, 3min, 4min, 5min, 6min, 7min, 8min, 9min,
                                 10min, 20min, 30min, 1h, 2h}) {
    must(take_one(consumer).retry());
    EXPECT_EQ(info().retrying, 1U);
    advance(wait - 1ms);
    ASSERT_EQ(take(consumer).size(), 0U);
    advance(1ms);
  }
  must(take_one(consumer).retry());
  EXPECT_EQ(letters().at(0).attempts(), 17U);
  EXPECT_EQ(info().retrying, 0U);
}

TEST_P(RetriesInOrder, OneFailurePastTheLimitMakesOneDeadLetterAtOnceDespiteReopens) {
  for (const uint32_t limit : {0U, 1U, 16U}) {
    send({"m"}, "key");
    fail_across_reopens(limit, limit + 1);
    const auto dead = letters();
    ASSERT_EQ(dead.size(), 1U);
    EXPECT_EQ(dead[0].attempts(), limit + 1);
    EXPECT_EQ(dead[0].error(), "error " + std::to_string(limit + 1));
    advance(2h);
    EXPECT_EQ(drain_group(), Strings{});
    EXPECT_EQ(must(broker.purge_dead_letters("g")), 1U);
  }
}

TEST_P(RetriesInOrder, WithoutALimitTwentyFailuresMakeNoDeadLetter) {
  send({"m"}, "key");
  fail_across_reopens(kUnlimitedRetries, 20);
  EXPECT_EQ(letters().size(), 0U);
  EXPECT_EQ(drain_group(), Strings{"m"});
}

TEST_P(RetriesInOrder, AMessageThatKillsTheProcessDiesWithoutItsNeighbours) {
  for (const char* body : {"0", "1", "killer", "2", "3"}) send({body}, body);
  int kills = 0;
  EXPECT_EQ(live_with_killer(2, kills).size(), 9U);
  EXPECT_EQ(kills, 4);  // The first delivery is not on record.
  const auto dead = letters();
  ASSERT_EQ(bodies_of(dead), Strings{"killer"});
  EXPECT_EQ(dead[0].attempts(), 3U);
  EXPECT_EQ(dead[0].error(), "the process died while handling it");
  EXPECT_EQ(letters("bystander").size(), 0U);
  EXPECT_EQ(info().lag + info("bystander").lag, 0U);
}

TEST_P(RetriesInOrder, KillsDuringTenRetriesLeaveOneLiveCopy) {
  send({"m"}, "key");
  for (uint64_t call = 1; call <= 10; ++call) {
    Consumer consumer = join({.order = GetParam()});
    Delivery delivery = take_one(consumer);
    disk.schedule(SimDisk::Fault::kill, call);
    if (delivery.retry() && !disk.down()) disk.kill();
    disk.disarm();
    restart_after_crash();
    advance(2h);
  }
  EXPECT_EQ(drain_group(), Strings{"m"});
}

TEST_F(Retries, AKillerDoesNotUseUpTheLastAttemptOfAMessageInAnotherGroup) {
  for (const bool killer_first : {true, false}) {
    send({"m"});
    int kills = 0;
    for (; kills < 30; ++kills) {
      Consumer victim = join({.retry = {.max_retries = 1}});
      Consumer bystander = join({.group = "bystander", .retry = {.max_retries = 0}});
      std::vector<Delivery> beside;
      if (!killer_first) beside = take(bystander);
      auto killer = take(victim);
      if (killer_first) beside = take(bystander);
      if (killer.empty()) {
        must(bystander.ack(beside));
        killer = take(victim);
      }
      if (killer.empty()) break;
      disk.kill();
      restart_after_crash();
    }
    EXPECT_EQ(kills, 3);
    EXPECT_EQ(bodies_of(letters()), Strings{"m"});
    EXPECT_EQ(letters("bystander").size(), 0U);
    EXPECT_EQ(info("bystander").lag, 0U);
    must(broker.purge_dead_letters("g"));
  }
}

TEST_F(Retries, RetriesOfOtherKeysDoNotHideAKiller) {
  for (int key = 0; key < 12; ++key) send({"failing"}, std::to_string(key));
  send({"killer"}, "killer");
  int kills = 0;
  for (; kills < 10; ++kills) {
    Consumer consumer = join({.retry = {.max_retries = 5}});
    auto taken = must(consumer.receive());
    for (; !taken.empty() && taken[0].body() != "killer"; taken = must(consumer.receive())) {
      must(taken[0].retry("again", 1s));
      must(broker.run_due());
    }
    if (taken.empty()) break;
    disk.kill();
    restart_after_crash();
    advance(1s);
  }
  EXPECT_EQ(kills, 7);
  EXPECT_EQ(letters().back().body(), "killer");
}

TEST_F(Retries, AnExpiredLeasePassesItsQueueOrItsExclusiveTurnToAnotherMember) {
  must(broker.send("t", {.body = "m"}, ToQueue{0}));
  for (const GroupOptions& options : {GroupOptions{.group = "queue", .order = Order::queue},
                                      GroupOptions{.group = "exclusive", .exclusive = true}}) {
    Consumer hung = join(options);
    Consumer other = join(options);
    const Delivery held = take_one(hung);
    EXPECT_EQ(drain(other), Strings{});
    advance(1min);
    EXPECT_EQ(drain(other), Strings{"m"});
  }
}

TEST_F(Retries, DeletingATopicDropsItsRetriesInPlace) {
  send({"m"}, "key");
  Consumer consumer = join();
  must(take_one(consumer).retry());
  EXPECT_EQ(info().retrying, 1U);
  must(broker.delete_topic("t"));
  EXPECT_EQ(info().retrying, 0U);
}

TEST_F(Retries, AMessageAboveALoweredBodyLimitCanStillBecomeADeadLetter) {
  send({"too long now"});
  must(broker.close());
  broker = must(Broker::open(
      "/broker", {.max_body_bytes = 4, .disk = &disk, .clock = &clock, .threads = false}));
  Consumer consumer = join();
  must(take_one(consumer).dead_letter("no"));
  EXPECT_EQ(bodies_of(letters()), Strings{"too long now"});
  EXPECT_EQ(must(broker.resend_dead_letters("g")), 1U);
}

TEST_F(Retries, AFailingKeyHoldsUpOnlyItselfWhateverTheWallClockDoes) {
  send({"a1", "a2"}, "a");
  send({"b1", "b2"}, "b");
  Consumer consumer = join();
  must(take_one(consumer).retry("later", 5s));
  clock.set(clock.now() - 24h);
  EXPECT_EQ(drain(consumer), (Strings{"b1", "b2"}));
  advance(5s);
  EXPECT_EQ(drain(consumer), (Strings{"a1", "a2"}));
}

TEST_F(Retries, ARenewedLeaseRunsOutLaterAndThenRefusesItsVerdict) {
  send({"m"});
  Consumer hung = join({.lease = 10s});
  Consumer other = join();
  Delivery delivery = take_one(hung);
  advance(9s);
  must(delivery.renew());
  advance(10s - 1ms);
  EXPECT_EQ(info().in_flight, 1U);
  advance(1ms);
  EXPECT_EQ(info().expired_leases, 1U);
  EXPECT_TRUE(fails(delivery.retry(), Errc::conflict, {"stale"}));
  EXPECT_TRUE(fails(delivery.renew(), Errc::conflict));
  EXPECT_EQ(take_one(other).attempt(), 2U);
}

TEST_F(Retries, ANegativeDelayIsRefusedAndTheLeaseStands) {
  send({"m"});
  Consumer consumer = join();
  Delivery delivery = take_one(consumer);
  EXPECT_TRUE(fails(delivery.retry("", -1s), Errc::invalid_argument));
  must(delivery.ack());
  EXPECT_EQ(info().lag, 0U);
}

TEST_F(DeadLetters, ADelayedMessageKeepsItsContentAndOriginThroughRetryAndDeath) {
  must(broker.send("t",
                   {.body = "m",
                    .tag = "tag",
                    .key = "key",
                    .lookup_keys = {"lookup"},
                    .properties = {{"p", "v"}},
                    .id = "id",
                    .delay = 1h},
                   ToQueue{1}));
  advance(1h);
  const Timestamp released = clock.now();
  Consumer consumer = join({.order = Order::none});
  must(take_one(consumer).retry());
  advance(10s);
  must(take_one(consumer).dead_letter(std::string(kMaxErrorBytes - 1, 'e') + "é"));
  const DeadLetter letter = letters().at(0);
  const Parts expected{"m", "tag", "key", "lookup", "v", "id", "t"};
  EXPECT_EQ((std::vector{letter.body(), letter.tag(), letter.key(), letter.lookup_keys().at(0),
                         letter.property("p").value_or(""), letter.id(), letter.topic()}),
            std::vector(expected));
  EXPECT_EQ(letter.queue(), 1U);
  EXPECT_EQ(letter.timestamp(), released);
  EXPECT_EQ(letter.died(), released + 10s);
  EXPECT_EQ(letter.error(), std::string(kMaxErrorBytes - 1, 'e'));
}

TEST_F(DeadLetters, TheLargestBodyCanBeRetriedKilledAndResent) {
  const std::string body(broker.store().limits().max_body_bytes, 'x');
  const std::string error(kMaxErrorBytes, 'e');
  send({body});
  Consumer consumer = join();
  must(take_one(consumer).retry(error));
  advance(10s);
  must(take_one(consumer).dead_letter(error));
  EXPECT_EQ(must(broker.resend_dead_letters("g")), 1U);
  EXPECT_EQ(drain(consumer), Strings{body});
}

TEST_F(DeadLetters, AreListedPurgedAndResentByNumberToTheirGroupAlone) {
  send({"0", "1", "2", "3"});
  Consumer consumer = join();
  for (Delivery& delivery : take(consumer)) must(delivery.dead_letter("bad"));
  EXPECT_EQ(bodies_of(must(broker.dead_letters("g", {.max = 2, .from = 1}))), (Strings{"1", "2"}));
  EXPECT_EQ(must(broker.purge_dead_letters("g", {{1, 1}})), 1U);
  EXPECT_TRUE(fails(broker.resend_dead_letters("g", {{0, 1}}), Errc::not_found, {"letter 1"}));
  EXPECT_EQ(must(broker.resend_dead_letters("g", std::vector<uint64_t>{2})), 1U);
  EXPECT_EQ(info().dead, 2U);
  EXPECT_EQ(must(broker.resend_dead_letters("g")), 2U);
  const auto resent = take(consumer);
  EXPECT_EQ(bodies_of(resent), (Strings{"2", "0", "3"}));
  EXPECT_EQ(resent.at(0).attempt(), 1U);
  EXPECT_EQ(letters().size(), 0U);
  EXPECT_EQ(drain_group({.group = "other"}), (Strings{"0", "1", "2", "3"}));
}

TEST_F(DeadLetters, AResentLetterWaitsWhileAnotherMessageOfItsKeyIsOut) {
  send({"first", "second"}, "key");
  Consumer consumer = join();
  must(take_one(consumer).dead_letter("bad"));
  Delivery second = take_one(consumer);
  must(broker.resend_dead_letters("g"));
  EXPECT_EQ(bodies_of(take(consumer)), Strings{});
  must(second.ack());
  EXPECT_EQ(drain(consumer), Strings{"first"});
}

}  // namespace
}  // namespace spool::test
