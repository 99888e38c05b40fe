// Producers, and what groups read and in which order.
#include "broker/fixture.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using Producers = SteppedBroker;
using Groups = SteppedBroker;

TEST_F(Producers, WithoutAKeyQueuesTakeTurnsAcrossReopenAndGrowth) {
  std::vector<uint32_t> queues;
  const auto send_some = [&](int count) {
    for (int i = 0; i < count; ++i) queues.push_back(must(broker.send("t", {"m"})).queue);
  };
  send_some(3);
  reopen();
  send_some(3);
  must(broker.grow_topic("t", 3));
  send_some(3);
  EXPECT_EQ(queues, (std::vector<uint32_t>{0, 1, 0, 1, 0, 1, 0, 1, 2}));
}

TEST_F(Producers, AKeyPicksItsQueueUnlessTheRouteSaysOtherwise) {
  must(broker.create_topic("wide", {.queues = 7}));
  for (const std::string& key : numbered_range(0, 20))
    EXPECT_EQ(must(broker.send("wide", {.key = key})).queue, queue_for_key(key, 7));
  EXPECT_EQ(must(broker.send("wide", {.key = "k"}, RoundRobin{})).queue, 0U);
  EXPECT_EQ(must(broker.send("wide", {.key = "k"}, RoundRobin{})).queue, 1U);
  EXPECT_EQ(must(broker.send("wide", {.key = "k"}, ToQueue{5})).queue, 5U);
  const QueueSelector from_end = [](const Message& message, uint32_t queues) {
    return queues - static_cast<uint32_t>(message.body.size());
  };
  EXPECT_EQ(must(broker.send("wide", {"abc"}, from_end)).queue, 4U);
  EXPECT_TRUE(fails(broker.send("wide", {""}, from_end), Errc::not_found, {"queue 7", "0 to 6"}));
}

TEST_F(Producers, AnIdSentAgainAfterACrashIsADuplicateUntilItsWindowEnds) {
  Placement first = must(broker.send("t", {.body = "first", .id = "x"}));
  disk.cut_power();
  restart_after_crash();
  first.duplicate = true;
  EXPECT_EQ(must(broker.send("t", {.body = "second", .id = "x"})), first);
  advance(kIdWindow + 1ms);
  EXPECT_FALSE(must(broker.send("t", {.body = "third", .id = "x"})).duplicate);
  EXPECT_EQ(drain_group(), (Strings{"first", "third"}));
}

TEST_F(Producers, AnOutboxCommitsItsSendsAndCancelsButNotItsFailedCalls) {
  must(broker.send("t", {.body = "timeout", .id = "x", .delay = 1s}));
  Outbox outbox = broker.outbox();
  must(outbox.send("t", {"a"}));
  EXPECT_TRUE(fails(outbox.send("absent", {"b"}), Errc::not_found, {"absent"}));
  EXPECT_TRUE(fails(outbox.send("t", {.body = "c", .tag = "*"}), Errc::invalid_argument));
  must(outbox.send("t", {"d"}));
  must(outbox.cancel("t", "x"));
  EXPECT_EQ(must(broker.commit(outbox)).cancelled, 1U);
  EXPECT_EQ(must(broker.cancel("t", "x")), 0U);
  advance(1s);
  EXPECT_EQ(drain_group(), (Strings{"a", "d"}));
}

TEST_F(Groups, AJoinWithAnotherSubscriptionIsRefusedShowingBoth) {
  must(broker.create_topic("u"));
  const Consumer first = join({.tags = "a || b"});
  const auto refused = [&](const GroupOptions& options, Parts parts) {
    return fails(broker.join(named(options)), Errc::conflict, parts);
  };
  EXPECT_TRUE(refused({.tags = "other"}, {"a || b", "other"}));
  EXPECT_TRUE(refused({.topics = {"u"}}, {R"(topics "t")", R"(topics "u")"}));
  EXPECT_TRUE(refused({.where = "n > 1"}, {"a || b", "n > 1"}));
  EXPECT_TRUE(refused({.order = Order::none}, {"order key", "order none"}));
  EXPECT_TRUE(refused({.exclusive = true}, {"exclusive"}));
  const Consumer respelt = join({.tags = "b||a"});
  EXPECT_EQ(info().members, 2U);
}

TEST_F(Groups, AnUpdatedFilterHoldsAtOnceAndTakesBackDeliveries) {
  Consumer consumer = join({.tags = "a"});
  must(broker.send("t", {.body = "old", .tag = "a"}));
  Delivery old = take_one(consumer);
  must(broker.update_group({.group = "g", .tags = "b"}));
  EXPECT_TRUE(fails(old.ack(), Errc::conflict, {"stale"}));
  must(broker.send("t", {.body = "new", .tag = "b"}));
  EXPECT_EQ(drain(consumer), Strings{"new"});
  EXPECT_EQ(info().lag, 0U);
}

TEST_F(Groups, UpdatedTopicsBeginAtTheGivenStartAndDroppedOnesLoseTheirCursors) {
  must(broker.create_topic("u"));
  must(broker.send("u", {"before"}));
  Consumer consumer = join();
  must(broker.update_group({.group = "g", .topics = {"u"}, .start = Latest{}}));
  send({"dropped"});
  must(broker.send("u", {"after"}));
  EXPECT_EQ(drain(consumer), Strings{"after"});
  EXPECT_EQ(must(broker.store().cursors("t")).size(), 0U);
}

TEST_F(Groups, AStartIsSavedAtCreationAndSurvivesACrashBeforeAnyAck) {
  send({"0"});
  advance(1s);
  send({"1"});
  join({.group = "earliest"});
  join({.group = "time", .start = clock.now()});
  join({.group = "latest", .start = Latest{}});
  send({"2"});
  disk.cut_power();
  restart_after_crash();
  EXPECT_EQ(drain_group({.group = "earliest", .start = Latest{}}), (Strings{"0", "1", "2"}));
  EXPECT_EQ(drain_group({.group = "time"}), (Strings{"1", "2"}));
  EXPECT_EQ(drain_group({.group = "latest", .start = Latest{}}), Strings{"2"});
}

TEST_F(Groups, AResetMovesTheMembersDropsRetriesAndKeepsDeadLetters) {
  Consumer consumer = join();
  send({"0"});
  advance(1s);
  const Timestamp middle = clock.now();
  send({"1", "2"});
  auto taken = take(consumer);
  must(taken.at(0).retry());
  must(taken.at(1).dead_letter("bad"));
  must(broker.reset_group("g", Latest{}));
  EXPECT_TRUE(fails(taken.at(2).ack(), Errc::conflict));
  advance(1h);
  EXPECT_EQ(drain(consumer), Strings{});
  must(broker.reset_group("g", middle));
  EXPECT_EQ(drain(consumer), (Strings{"1", "2"}));
  must(broker.reset_group("g", Earliest{}));
  must(take_one(consumer).retry());
  advance(10s);
  EXPECT_EQ(drain(consumer), (Strings{"0", "1", "2"}));
  EXPECT_EQ(bodies_of(letters()), Strings{"1"});
}

TEST_F(Groups, DeletionWaitsForTheMembersToLeaveAndLeavesNothingBehind) {
  send({"0", "1"});
  send({"2"}, "key");
  {
    Consumer consumer = join();
    must(take_one(consumer).retry());
    must(take_one(consumer).dead_letter("bad"));
    must(take_one(consumer).retry());
    EXPECT_TRUE(fails(broker.delete_group("g"), Errc::conflict, {"members"}));
  }
  must(broker.delete_group("g"));
  EXPECT_EQ(must(broker.groups()).size(), 0U);
  EXPECT_EQ(must(broker.store().topics()).size(), 1U);
  EXPECT_EQ(must(broker.store().scan("")).size(), 0U);
  EXPECT_EQ(drain_group(), (Strings{"0", "1", "2"}));
}

TEST_F(Groups, EachBroadcastNameGetsEveryMessageAndKeepsItsPlace) {
  send({"0", "1"});
  EXPECT_EQ(drain_group({.broadcast = "east"}), (Strings{"0", "1"}));
  send({"2"});
  EXPECT_EQ(drain_group({.broadcast = "west"}), (Strings{"0", "1", "2"}));
  EXPECT_EQ(drain_group({.broadcast = "east"}), Strings{"2"});
  Strings names;
  for (const GroupInfo& group : must(broker.groups())) names.push_back(group.name);
  EXPECT_EQ(names, (Strings{"g@east", "g@west"}));
}

TEST_F(Groups, AtTheParkedBoundTheGroupWaitsAndSaysWhy) {
  send({"0", "1", "2", "3"}, "slow");
  send({"other"}, "quick");
  Consumer consumer = join({.max_parked = 3});
  auto taken = take(consumer);
  ASSERT_EQ(bodies_of(taken), Strings{"0"});
  EXPECT_EQ(info().parked, 3U);
  EXPECT_EQ(info().waiting,
            "3 messages are parked behind slow or failing keys, which is the limit");
  must(consumer.ack(taken));
  EXPECT_EQ(bodies_of(take(consumer)), (Strings{"1", "other"}));
  EXPECT_EQ(info().waiting, "");
}

TEST_F(Groups, InQueueOrderMembersShareTheQueuesAndASpareOneTakesOver) {
  send({"0", "1", "2", "3"});
  std::optional<Consumer> first = join({.order = Order::queue});
  Consumer second = join();
  Consumer spare = join();
  Delivery late = take_one(*first);
  EXPECT_EQ(late.body(), "0");
  EXPECT_EQ(drain(spare), Strings{});
  EXPECT_EQ(drain(second), (Strings{"1", "3"}));
  first.reset();
  EXPECT_TRUE(fails(late.ack(), Errc::conflict));
  EXPECT_EQ(drain(second), (Strings{"0", "2"}));
  send({"4", "5"});
  EXPECT_EQ(drain(spare), Strings{"5"});
}

TEST_F(Groups, OfAThousandOnlyTheUnacknowledgedOneReturnsAfterACrash) {
  Outbox outbox = broker.outbox();
  for (const std::string& body : numbered_range(0, 1000)) {
    must(outbox.send("t", {body}));
    if (outbox.messages() < 100) continue;
    must(broker.commit(outbox));
    outbox.clear();
  }
  Consumer consumer = join();
  auto taken = take(consumer);
  ASSERT_EQ(bodies_of(taken), numbered_range(0, 1000));
  must(consumer.ack(std::span(taken).subspan(1)));
  disk.cut_power();
  restart_after_crash();
  EXPECT_EQ(drain_group(), Strings{"0"});
}

TEST_F(Groups, ABatchWithAStaleDeliveryStillAcknowledgesTheRest) {
  send({"0", "1"});
  Consumer consumer = join();
  auto taken = take(consumer);
  must(taken.at(0).release());
  must(taken.at(1).send("t", {"staged"}));
  EXPECT_TRUE(fails(consumer.ack(taken), Errc::conflict));
  EXPECT_EQ(drain(consumer), (Strings{"0", "staged"}));
}

TEST_F(Groups, ADeliveryAcknowledgedInABatchRefusesToStageASend) {
  send({"0"});
  Consumer consumer = join();
  auto taken = take(consumer);
  must(consumer.ack(taken));
  EXPECT_TRUE(fails(taken.at(0).send("t", {"lost"}), Errc::conflict, {"settled"}));
}

TEST_F(Groups, ATopicDeletedUnderMembersIsReadFromItsStartWhenMadeAgain) {
  must(broker.create_topic("u"));
  Consumer consumer = join({.topics = {"t", "u"}});
  send({"gone"});
  must(broker.send("u", {"kept"}));
  auto taken = take(consumer);
  must(broker.delete_topic("t"));
  EXPECT_EQ(bodies_of(taken), (Strings{"gone", "kept"}));
  EXPECT_TRUE(fails(taken.at(0).ack(), Errc::conflict));
  EXPECT_TRUE(fails(broker.send("t", {"m"}), Errc::not_found));
  EXPECT_EQ(drain(consumer), Strings{"kept"});
  must(broker.create_topic("t", {.queues = 1}));
  send({"0", "1"});
  EXPECT_EQ(drain(consumer), (Strings{"0", "1"}));
}

TEST_F(Groups, OnAFullDiskAcksGoOnAndARefusedVerdictKeepsItsLease) {
  const std::string large = numbered(1, 4000);
  send({"0", large, "2"});
  Consumer consumer = join();
  disk.set_free_bytes(0);
  for (const size_t bytes : {4000U, 100U, 0U}) {
    Result<Placement> sent;
    while (sent) sent = broker.send("t", {numbered(3, bytes)});
    ASSERT_TRUE(fails(sent, Errc::no_space));
  }
  must(take_one(consumer).ack());
  Delivery failed = take_one(consumer);
  EXPECT_TRUE(fails(failed.dead_letter("bad"), Errc::no_space));
  disk.set_free_bytes(SimDisk::kUnlimited);
  must(failed.dead_letter("bad"));
  reopen();
  EXPECT_EQ(bodies_of(letters()), Strings{large});
  EXPECT_EQ(drain_group().at(0), "2");
}

TEST_F(Groups, BadOptionsAreRefusedAndCreateNoGroup) {
  const auto refused = [&](const GroupOptions& options, Errc code, Parts parts) {
    return fails(broker.join(named(options)), code, parts);
  };
  constexpr Errc kInvalid = Errc::invalid_argument;
  EXPECT_TRUE(fails(broker.join({.topics = {"t"}}), kInvalid, {"name is empty"}));
  EXPECT_TRUE(fails(broker.join({.group = "g"}), kInvalid, {"needs a topic"}));
  EXPECT_TRUE(refused({.group = std::string(241, 'g')}, Errc::too_large, {"241", "240"}));
  EXPECT_TRUE(refused({.group = "\xFF"}, kInvalid, {"UTF-8"}));
  EXPECT_TRUE(refused({.topics = {"t", "absent"}}, Errc::not_found, {"absent"}));
  EXPECT_TRUE(refused({.topics = {"%DLQ%other"}}, kInvalid, {"belong to groups"}));
  EXPECT_TRUE(refused({.tags = "a ||"}, kInvalid, {}));
  EXPECT_TRUE(refused({.where = "a = "}, kInvalid, {"column"}));
  EXPECT_TRUE(refused({.retry = {.backoff = {{1s, -1s}}}}, kInvalid, {}));
  EXPECT_TRUE(refused({.lease = 0ms}, kInvalid, {"lease"}));
  EXPECT_TRUE(refused({.max_parked = 0}, kInvalid, {"max_parked"}));
  EXPECT_TRUE(fails(broker.subscribe(named({}), {}), kInvalid, {"handler"}));
  const Handler handler = [](Delivery&) { return Result<void>(); };
  EXPECT_TRUE(fails(broker.subscribe(named({.workers = 0}), handler), kInvalid, {"workers"}));
  EXPECT_EQ(must(broker.groups()).size(), 0U);
}

TEST_F(Groups, CallsOnAbsentGroupsAndOnTheBrokersOwnTopicsAreRefused) {
  EXPECT_TRUE(fails(broker.group("g"), Errc::not_found, {"no group"}));
  EXPECT_TRUE(fails(broker.reset_group("g", Latest{}), Errc::not_found));
  EXPECT_TRUE(fails(broker.pause_group("g"), Errc::not_found));
  EXPECT_TRUE(fails(broker.delete_group("g"), Errc::not_found));
  EXPECT_TRUE(fails(broker.dead_letters("g"), Errc::not_found));
  EXPECT_TRUE(fails(broker.create_topic("%RETRY%g"), Errc::invalid_argument));
  EXPECT_TRUE(fails(broker.send("%DLQ%g", {"m"}), Errc::invalid_argument));
  EXPECT_TRUE(fails(broker.delete_topic("%DLQ%g"), Errc::invalid_argument));
  EXPECT_TRUE(fails(join().receive({.max = 0}), Errc::invalid_argument));
}

}  // namespace
}  // namespace spool::test
