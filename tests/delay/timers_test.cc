#include <algorithm>
#include <future>

#include "support/fixtures.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;

size_t cancel(Store& store, std::string_view id) {
  Batch batch;
  batch.cancel("t", id);
  return must(store.commit(batch)).cancelled;
}

// Timers whose bodies and ids are "0", "1" and so on. The last is due first, in 1 ms.
void add_timers(Store& store, uint64_t count, size_t bytes = 0) {
  for (uint64_t i = 0; i < count; ++i) {
    must(store.append_async(
        {"t", 0},
        {.body = numbered(i, bytes), .id = numbered(i), .delay = milliseconds(count - i)}));
  }
  must(store.commit(Batch()));
}

Strings in_due_order(uint64_t count, size_t bytes = 0) {
  Strings all = numbered_range(0, count, bytes);
  std::ranges::reverse(all);
  return all;
}

Placement as_duplicate(Placement original) {
  original.duplicate = true;
  return original;
}

class Timers : public OnSimDisk {
 protected:
  Timers() { options.memory_budget = size_t{64} << 10; }

  Strings after(milliseconds time) {
    clock.advance(time);
    must(store().release_due());
    return read_all(store(), q0);
  }

  void settle() {
    while (store().step()) continue;
  }

  Strings run_files() const {
    Strings paths;
    for (const auto& [file, bytes] : disk.files(path)) {
      if (file.ends_with(".run")) paths.push_back(file);
    }
    return paths;
  }
};
using Ids = Timers;
using Watch = Timers;
using ReleaseThread = OnRealDisk;

TEST_F(Timers, CancelOfOneThatFellDueWhileClosedIsAlwaysTooLate) {
  add_timers(store(), 1);
  close();
  clock.advance(1s);
  EXPECT_EQ(cancel(store(), "0"), 0U);
  EXPECT_EQ(read_all(store(), q0), Strings{"0"});
}

TEST_F(Timers, LargestTimerThatIsAcceptedCanBeReleased) {
  const std::string body(store().limits().max_body_bytes, 'b');
  const std::string id(kMaxNameBytes, 'i');
  for (std::string padding(size_t{8} << 10, 'p'); true; padding.pop_back()) {
    const auto sent =
        store().append(q0, {.body = body, .properties = {{"p", padding}}, .id = id, .delay = 1s});
    if (sent) break;
    ASSERT_TRUE(fails(sent, Errc::too_large));
  }
  EXPECT_EQ(after(1s), Strings{body});
}

TEST_F(Timers, EachOfTheDefault18LevelsIsReleasedAtItsMillisecondAndNotBefore) {
  const std::vector<milliseconds> levels{1s,   5s,   10s,  30s,  1min,  2min,  3min,  4min, 5min,
                                         6min, 7min, 8min, 9min, 10min, 20min, 30min, 1h,   2h};
  EXPECT_EQ(must(store().delay_levels()), levels);
  const Timestamp start = clock.now();
  for (uint32_t level = 18; level > 0; --level) {
    EXPECT_EQ(must(store().append(q0, {.body = numbered(level - 1), .delay_level = level})).due,
              start + levels[level - 1]);
  }
  for (size_t i = 0; i < levels.size(); ++i) {
    EXPECT_EQ(after(start + levels[i] - 1ms - clock.now()), numbered_range(0, i));
    EXPECT_EQ(after(1ms), numbered_range(0, i + 1));
  }
}

TEST_F(Timers, AReleasedMessageKeepsAllItsPartsAndTakesTheTimeOfItsRelease) {
  must(
      store().append(q1, {"body", "tag", "key", {"look"}, {{"n", "v"}}, "id", 5ms, 0, {}, "note"}));
  EXPECT_EQ(after(7ms), Strings());
  const Page page = must(store().read(q1, 0, {.tags = "tag"}));
  ASSERT_EQ(bodies(page), Strings{"body"});
  EXPECT_EQ(page[0].key(), "key");
  EXPECT_EQ(page[0].lookup_keys(), std::vector<std::string_view>{"look"});
  EXPECT_EQ(page[0].property("n"), "v");
  EXPECT_EQ(page[0].id(), "id");
  EXPECT_EQ(page[0].annotation(), "note");
  EXPECT_EQ(page[0].due(), std::nullopt);
  EXPECT_EQ(page[0].timestamp(), clock.now());
}

TEST_F(Timers, NewLevelsOutlastAReopenAndLeavePendingDueTimesAlone) {
  must(store().append(q0, {.body = "old", .delay_level = 3}));
  const std::vector<milliseconds> levels{20s};
  Batch batch;
  batch.set_delay_levels(levels);
  batch.append(q0, {.body = "new", .delay_level = 1});
  must(store().commit(batch));
  reopen();
  EXPECT_EQ(must(store().delay_levels()), levels);
  EXPECT_TRUE(fails(store().append(q0, {.delay_level = 2}), Errc::invalid_argument, {"1 to 1"}));
  EXPECT_EQ(after(10s), Strings{"old"});
  EXPECT_EQ(after(10s), (Strings{"old", "new"}));
}

TEST_F(Timers, BadTimingIsRefusedAndStoresNothing) {
  const auto refused = [&](const Message& message, Errc code, std::string_view part) {
    return fails(store().append(q0, message), code, {part});
  };
  EXPECT_TRUE(refused({.delay = -1ms}, Errc::invalid_argument, "-1 ms"));
  EXPECT_TRUE(refused({.delay = kMaxDelay + 1ms}, Errc::too_large, "36525 days"));
  EXPECT_TRUE(refused({.delay_level = 19}, Errc::invalid_argument, "1 to 18"));
  EXPECT_TRUE(refused({.delay = 1s, .delay_level = 1}, Errc::invalid_argument, "not two"));
  EXPECT_TRUE(refused({.delay = 1s, .due = clock.now()}, Errc::invalid_argument, "not two"));
  EXPECT_TRUE(refused({.due = Timestamp::max()}, Errc::too_large, "9999"));
  for (const auto& levels : {std::vector<milliseconds>(), std::vector{1ms, -1ms},
                             std::vector(kMaxDelayLevels + 1, 1ms)}) {
    Batch batch;
    batch.set_delay_levels(levels);
    EXPECT_TRUE(fails(store().commit(batch), Errc::invalid_argument));
  }
  EXPECT_EQ(stats().timers + stats().messages, 0U);
  EXPECT_EQ(must(store().append(q0, {.delay = kMaxDelay})).due, clock.now() + kMaxDelay);
  EXPECT_EQ(must(store().append(q0, {.due = Timestamp::min()})).due, clock.now());
}

TEST_F(Timers, CancellingOnAMissingOrJustDeletedTopicOrInTheAddingBatchIsRefused) {
  Batch batch;
  batch.cancel("absent", "id");
  EXPECT_TRUE(fails(store().commit(batch), Errc::not_found, {"absent"}));
  batch.clear();
  batch.append(q0, {.id = "id", .delay = 1s});
  batch.cancel("t", "id");
  EXPECT_TRUE(fails(store().commit(batch), Errc::invalid_argument, {"which it adds"}));
  batch.clear();
  batch.delete_topic("t");
  batch.cancel("t", "id");
  EXPECT_TRUE(fails(store().commit(batch), Errc::invalid_argument, {"after deleting"}));
}

TEST_F(Timers, CancellingInTheBatchThatCreatesTheTopicCancelsNothing) {
  Batch batch;
  batch.create_topic("new");
  batch.cancel("new", "id");
  EXPECT_EQ(must(store().commit(batch)).cancelled, 0U);
}

TEST_F(Timers, PagesOfTheListingHoldOnlyTheTopicsTimersInDueThenSendingOrder) {
  must(store().create_topic("other"));
  for (uint64_t i = 0; i < 100; ++i) {
    const milliseconds delay(10 - (i / 10));
    must(store().append_async(q0,
                              {.body = numbered(90 - (i / 10 * 10) + (i % 10)), .delay = delay}));
    must(store().append_async({"other", 0}, {.body = "other", .delay = delay}));
  }
  must(store().commit(Batch()));
  TimerQuery query{.max = 7};
  for (uint64_t seen = 0; seen < 100; seen += 7) {
    const Page page = must(store().timers("t", query));
    ASSERT_EQ(bodies(page), numbered_range(seen, std::min<uint64_t>(seen + 7, 100)));
    query = {7, page[page.size() - 1].due().value(), page[page.size() - 1].position()};
  }
  EXPECT_TRUE(must(store().timers("t", query)).empty());
  EXPECT_TRUE(fails(store().timers("t", {.max = 0}), Errc::invalid_argument));
  EXPECT_TRUE(fails(store().timers("absent"), Errc::not_found));
}

TEST_F(Timers, WhatFellDueWhileClosedIsReleasedByTheFirstReadAndNotByTheOpen) {
  add_timers(store(), 300);
  must(store().append(q0, {.body = "later", .delay = 301ms}));
  close();
  clock.advance(300ms);
  EXPECT_EQ(must(store().topic("t", Store::Due::as_they_are)).timers, 301U);
  EXPECT_EQ(read_all(store(), q0), in_due_order(300));
  EXPECT_EQ(bodies(must(store().timers("t"))), Strings{"later"});
}

TEST_F(Timers, KillsInTheMiddleOfReleasingManyLeaveEachInItsQueueOnce) {
  constexpr uint64_t kCount = 20'000;
  options.memory_budget = size_t{1} << 20;
  add_timers(store(), kCount);
  clock.advance(1h);
  for (uint64_t kills = 1; kills <= 3; ++kills) {
    while (stats().messages < kills * kCount / 5) store().step();
    disk.schedule(SimDisk::Fault::kill, kills);
    EXPECT_FALSE(store().release_due());
    kill();
    EXPECT_GT(stats().timers, 0U);
  }
  EXPECT_EQ(read_all(store(), q0), in_due_order(kCount));
  EXPECT_EQ(stats().timers, 0U);
}

TEST_F(Timers, AReleaseThatMeetsAFullDiskIsTriedAgainAndSkipsNothing) {
  add_timers(store(), 200, 1000);
  clock.advance(1s);
  disk.set_free_bytes(0);
  EXPECT_TRUE(fails(store().release_due(), Errc::no_space));
  disk.set_free_bytes(SimDisk::kUnlimited);
  while (stats().timers != 0) store().step();
  EXPECT_EQ(read_all(store(), q0), in_due_order(200, 1000));
}

TEST_F(Timers, ADamagedRecordIsReportedOnceAndStaysPendingWhileTheOthersAreReleased) {
  must(store().append(q0, {.body = "before", .delay = 1s}));
  const Placement hurt = must(store().append(q0, {.body = numbered(0, 200), .delay = 2s}));
  must(store().append(q0, {.body = "after", .delay = 3s}));
  close();
  const auto [file, offset] = locate(hurt.position);
  disk.flip_bit(file, offset + 150);
  const auto logged = std::make_shared<Strings>();
  options.log = [logged](LogLevel, std::string_view text) { logged->emplace_back(text); };
  store();
  EXPECT_EQ(after(3s), (Strings{"before", "after"}));
  settle();
  EXPECT_EQ(stats().timers, 1U);
  ASSERT_EQ(logged->size(), 1U);
  EXPECT_TRUE(logged->front().starts_with("the timer at log position " + numbered(hurt.position)));
}

TEST_F(Timers, AMissingRunFileIsRebuiltFromTheLogByTheOpen) {
  add_timers(store(), 300);
  close();
  const std::string file = run_files().at(0);
  must(disk.remove(file));
  EXPECT_NE(store().recovery().rebuild_reason.find(file), std::string::npos);
  EXPECT_EQ(after(1s), in_due_order(300));
}

TEST_F(Timers, ADamagedRunFileFailsTheReleaseAndIsRebuiltByTheNextOpen) {
  add_timers(store(), 300);
  close();
  for (const std::string& file : run_files()) disk.flip_bit(file, kBlockBytes + 20);
  store();
  clock.advance(1s);
  EXPECT_TRUE(fails(store().release_due(), Errc::corrupt, {".run", "reopening"}));
  reopen();
  EXPECT_EQ(read_all(store(), q0), in_due_order(300));
}

TEST_F(Timers, RunFilesAreMergedAndDeletedOnceTheirTimersHaveEnded) {
  add_timers(store(), 1024);  // Fills the 16 entries kept in memory 64 times.
  settle();
  must(store().append(q1, {}));
  must(store().checkpoint());
  const Strings pending = run_files();
  EXPECT_GE(pending.size(), 2U);
  EXPECT_LE(pending.size(), 24U);
  EXPECT_EQ(after(2s), in_due_order(1024));
  must(store().checkpoint());
  settle();
  must(store().append(q1, {}));
  must(store().checkpoint());
  EXPECT_EQ(run_files(), Strings());
}

TEST_F(Ids, ARepeatGetsTheOriginalsPlacementInItsTopicOnlyAlsoAfterAPowerCut) {
  must(store().create_topic("other"));
  must(store().append(q1, {"first"}));
  const Placement message = must(store().append(q1, {.body = "message", .id = "m"}));
  const Placement timer = must(store().append(q1, {.body = "timer", .id = "t", .delay = 1s}));
  EXPECT_EQ(message, (Placement{1, message.position, 1}));
  cut_power();
  EXPECT_EQ(must(store().append(q0, {.id = "m", .delay = 1s})), as_duplicate(message));
  EXPECT_EQ(must(store().append(q0, {.id = "t"})), as_duplicate(timer));
  EXPECT_FALSE(must(store().append({"other", 0}, {.id = "m"})).duplicate);
  EXPECT_EQ(after(1s), Strings());
  EXPECT_EQ(read_all(store(), q1), (Strings{"first", "message", "timer"}));
}

TEST_F(Ids, ShortIdsSentToManyTopicsAreEachRememberedInEveryOne) {
  Batch batch;
  for (const std::string& topic : numbered_range(0, 8)) {
    batch.create_topic(topic);
    for (const std::string& id : numbered_range(100, 110)) batch.append({topic, 0}, {.id = id});
  }
  must(store().commit(batch));
  must(store().commit(batch));
  EXPECT_EQ(stats().messages, 80U);
}

TEST_F(Ids, AnIdIsRememberedUntilTheLastMillisecondOfItsWindow) {
  must(store().append(q0, {.body = "first", .id = "id"}));
  clock.advance(kIdWindow - 1ms);
  reopen();
  must(store().append(q0, {.body = "within", .id = "id"}));
  clock.advance(1ms);
  must(store().append(q0, {.body = "past", .id = "id"}));
  must(store().append(q0, {.body = "within the next", .id = "id"}));
  EXPECT_EQ(read_all(store(), q0), (Strings{"first", "past"}));
}

TEST_F(Ids, AnIdIsForgottenOnceTheLimitOfOthersHasFollowedIt) {
  options.memory_budget = size_t{16} << 20;
  options.segment_bytes = uint64_t{8} << 20;
  Batch batch;
  for (uint64_t i = 0; i < kRememberedIds; ++i) batch.append(q0, {.id = numbered(i)});
  must(store().commit(batch));
  EXPECT_TRUE(must(store().append(q0, {.id = "0"})).duplicate);
  must(store().append(q0, {.id = "one more"}));
  EXPECT_TRUE(must(store().append(q0, {.id = "1"})).duplicate);
  EXPECT_FALSE(must(store().append(q0, {.id = "0"})).duplicate);
}

TEST_F(Ids, ACancelFreesTheIdButAReleaseDoesNot) {
  must(store().append(q0, {.body = "cancelled", .id = "id", .delay = 1s}));
  EXPECT_EQ(cancel(store(), "id"), 1U);
  const Placement second = must(store().append(q0, {.body = "second", .id = "id", .delay = 1s}));
  EXPECT_EQ(after(1s), Strings{"second"});
  EXPECT_EQ(cancel(store(), "id"), 0U);
  EXPECT_EQ(must(store().append(q0, {.id = "id"})), as_duplicate(second));
}

TEST_F(Ids, ACancelEndsEveryTimerWithTheIdEvenPastTheWindow) {
  for (int i = 0; i < 2; ++i) {
    must(store().append(q0, {.id = "id", .delay = 24h}));
    clock.advance(kIdWindow);
  }
  EXPECT_EQ(cancel(store(), "id"), 2U);
  EXPECT_EQ(after(24h), Strings());
}

TEST_F(Ids, AnIdentifiedBatchRepeatedAfterAKillReturnsItsFirstReceiptAndCancelsNoMore) {
  const Placement old = must(store().append(q0, {.body = "old", .id = "old"}));
  must(store().append(q0, {.body = "cancelled", .id = "timer", .delay = 1s}));
  Batch batch;
  batch.identify("client", 1);
  batch.cancel("t", "timer");
  batch.append(q0, {.body = "repeat", .id = "old"});
  batch.append(q0, {.body = "new", .id = "timer", .delay = 2s});
  batch.append(q1, {.body = "repeat", .id = "timer"});
  const Receipt first = must(store().commit(batch));
  const Placement timer{0, must(store().timers("t"))[0].position(), 0, false, clock.now() + 2s};
  EXPECT_EQ(first.messages, (std::vector{as_duplicate(old), timer, as_duplicate(timer)}));
  kill();
  const Receipt again = must(store().commit(batch));
  EXPECT_TRUE(again.duplicate);
  EXPECT_EQ(again.messages, first.messages);
  EXPECT_EQ(again.cancelled, 1U);
  EXPECT_EQ(after(2s), (Strings{"old", "new"}));
}

TEST_F(Ids, AnIdentifiedCancelRepeatedAfterItsTopicIsDeletedReturnsItsFirstReceipt) {
  must(store().append(q0, {.id = "id", .delay = 1s}));
  Batch batch;
  batch.identify("client", 1);
  batch.cancel("t", "id");
  must(store().commit(batch));
  must(store().delete_topic("t"));
  const Receipt again = must(store().commit(batch));
  EXPECT_TRUE(again.duplicate);
  EXPECT_EQ(again.cancelled, 1U);
}

TEST_F(Watch, TheLatestCallbackHearsOfMessagesTimersReleasesAndDeletionsButNotOfTheTable) {
  must(store().create_topic("other"));
  const auto heard = std::make_shared<Strings>();
  const auto take = [&] {
    must(store().commit(Batch()));
    settle();
    std::ranges::sort(*heard);
    return std::exchange(*heard, {});
  };
  must(store().watch([heard](auto) { heard->emplace_back("the replaced callback"); }));
  must(store().watch(
      [heard](auto names) { heard->insert(heard->end(), names.begin(), names.end()); }));
  append_all(store(), q0, {"one", "two"});
  must(store().append({"other", 0}, {.delay = 1s}));
  EXPECT_EQ(take(), (Strings{"other", "t"}));
  Batch batch;
  batch.put("key", "value");
  must(store().commit(batch));
  EXPECT_EQ(take(), Strings());
  after(1s);
  EXPECT_EQ(take(), Strings{"other"});
  must(store().delete_topic("t"));
  EXPECT_EQ(take(), Strings{"t"});
}

TEST_F(ReleaseThread, AsleepForALateTimerItReleasesAnEarlierOneThatArrives) {
  must(store().append(q0, {.body = "late", .delay = 1h}));
  clock.await_sleepers(1);
  must(store().append(q0, {.body = "early", .delay = 10ms}));
  clock.advance(10ms);
  EXPECT_EQ(bodies(must(store().read(q0, 0, {.wait = 24h}))), Strings{"early"});
  clock.advance(1h);
  EXPECT_EQ(bodies(must(store().read(q0, 1, {.wait = 24h}))), Strings{"late"});
}

TEST_F(ReleaseThread, AStepOfTheWallClockPastTheDueTimeIsNoticedWithinASecond) {
  must(store().append(q0, {.body = "timer", .delay = 1h}));
  clock.await_sleepers(1);
  clock.set(clock.now() + 1h);
  clock.advance(1s);
  EXPECT_EQ(bodies(must(store().read(q0, 0, {.wait = 24h}))), Strings{"timer"});
}

TEST_F(ReleaseThread, TimersRacedByTwoCancellersAreEachCancelledOnceOrReleasedOnce) {
  constexpr uint64_t kCount = 400;
  Store& shared = store();
  add_timers(shared, kCount);
  must(shared.append(q1, {.body = "last", .delay = milliseconds(kCount + 1)}));
  const auto cancel_all = [&] {
    std::vector<Ticket> tickets;
    for (const std::string& id : in_due_order(kCount)) {
      clock.advance(1ms);
      Batch batch;
      batch.cancel("t", id);
      tickets.push_back(must(shared.commit_async(batch)));
      if (tickets.size() % 20 == 0) must(tickets.back().wait());
    }
    return tickets;
  };
  auto rival = std::async(std::launch::async, cancel_all);
  const std::vector<Ticket> ours = cancel_all();
  const std::vector<Ticket> theirs = rival.get();
  Strings uncancelled;
  for (uint64_t i = 0; i < kCount; ++i) {
    const size_t cancelled = must(ours[i].wait()).cancelled + must(theirs[i].wait()).cancelled;
    EXPECT_LE(cancelled, 1U);
    if (cancelled == 0) uncancelled.push_back(numbered(kCount - 1 - i));
  }
  EXPECT_EQ(bodies(must(shared.read(q1, 0, {.wait = 24h}))), Strings{"last"});
  EXPECT_EQ(read_all(shared, q0), uncancelled);
  EXPECT_EQ(stats().timers, 0U);
}

TEST_F(Timers, TheThreadKeepsWatchWhenTheClockStepsBackBeforeADamagedTimer) {
  const Placement hurt = must(store().append(q0, {.body = numbered(0, 200), .delay = 1min}));
  must(store().append(q0, {.body = "later", .delay = 1h}));
  close();
  const auto [file, offset] = locate(hurt.position);
  disk.flip_bit(file, offset + 150);
  options.threads = true;
  EXPECT_EQ(after(1min), Strings());
  clock.set(clock.now() - 1min);
  must(store().append(q0, {.body = "now", .due = clock.now()}));
  EXPECT_EQ(bodies(must(store().read(q0, 0, {.wait = 24h}))), Strings{"now"});
  clock.await_sleepers(1);
  clock.advance(1h);
  EXPECT_EQ(bodies(must(store().read(q0, 1, {.wait = 24h}))), Strings{"later"});
}

}  // namespace
}  // namespace spool::test
