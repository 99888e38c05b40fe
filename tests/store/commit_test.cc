// Commits on a real disk: what comes back, tickets and callbacks, and many threads at once.
#include <atomic>
#include <filesystem>
#include <future>
#include <latch>
#include <stdexcept>
#include <thread>

#include "support/fixtures.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using Tickets = OnRealDisk;
using Footprint = OnRealDisk;

TEST_P(OnEachBackEnd, MessageWithEveryFieldComesBackLiveReopenedAndRebuilt) {
  std::string body;
  for (int byte = 0; byte < 256; ++byte) body += static_cast<char>(byte);
  const Message sent{body, "tâg", "kéy", {"one", "two"}, {{"z", "last"}, {"a", ""}}};
  must(store().append(q1, {}));
  clock.advance(1234ms);
  const Placement placed = must(store().append(q1, sent));
  EXPECT_EQ(placed.offset, 1U);

  const auto verify = [&] {
    const Page page = must(store().read(q1, 0));
    ASSERT_EQ(bodies(page), (Strings{"", body}));
    EXPECT_EQ(page.queue(), q1);
    EXPECT_EQ(page[0].tag(), "");
    EXPECT_EQ(page[0].key(), "");
    EXPECT_TRUE(page[0].lookup_keys().empty() && page[0].properties().empty());
    const MessageView& got = page[1];
    EXPECT_EQ(got.tag(), sent.tag);
    EXPECT_EQ(got.key(), sent.key);
    EXPECT_TRUE(got.lookup_keys() == sent.lookup_keys);
    EXPECT_TRUE(got.properties() == sent.properties);
    EXPECT_TRUE(got.property("z") == "last" && got.property("a") == "" && !got.property("one"));
    EXPECT_EQ((Placement{got.offset(), got.position(), got.queue()}), placed);
    EXPECT_TRUE(got.timestamp() == testing::ManualClock::kDefaultStart + 1234ms);
  };
  verify();
  reopen();
  verify();
  close();
  std::filesystem::remove(path + "/checkpoint");
  std::filesystem::remove_all(path + "/index");
  verify();
}

TEST_P(OnEachBackEnd, PipelinedAppendsOverManySegmentsKeepTheirOrder) {
  Strings sent;
  for (uint64_t i = 0; i < 1000; ++i) sent.push_back(numbered(i, i * 37 % 1500));
  const std::vector<Placement> placed = append_all(store(), q0, sent);
  EXPECT_GT(stats().segments, 10U);
  EXPECT_EQ(read_all(store(), q0), sent);
  reopen();
  for (uint64_t i = 0; i < sent.size(); ++i) {
    ASSERT_EQ(placed[i].offset, i);
    ASSERT_EQ(bodies(must(store().read_at(placed[i].position))), Strings{sent[i]});
  }
}

TEST_P(OnEachBackEnd, RunOfSmallCommitsZeroesSpaceAheadAndLosesNothing) {
  options.segment_bytes = uint64_t{1} << 20;
  for (uint64_t i = 0; i < 120; ++i) must(store().append(q0, {numbered(i)}));
  // The writer's thread zeroes before it takes a group that follows this one.
  append_all(store(), q0, {"120"});
  append_all(store(), q0, {"121"});
  EXPECT_GT(stats().written_bytes, stats().log_bytes);
  close();
  std::filesystem::remove(path + "/checkpoint");
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, 122));
}

TEST_P(OnEachBackEnd, LargestBatchAmongSmallOnesIsNotStarved) {
  options.segment_bytes = uint64_t{1} << 20;
  Batch largest;
  const std::string half((store().limits().max_batch_bytes / 2) - 32, 'L');
  largest.append(q1, {half});
  largest.append(q1, {half});
  ASSERT_EQ(largest.bytes(), store().limits().max_batch_bytes);

  std::atomic<bool> done = false;
  uint64_t small = 0;
  std::thread producer([&] {
    while (!done) must(store().append_async(q0, {numbered(small++, 500)}));
  });
  for (int i = 0; i < 5; ++i) must(store().commit(largest));
  done = true;
  producer.join();
  reopen();
  EXPECT_EQ(read_all(store(), q1), Strings(10, half));
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, small, 500));
}

TEST_P(OnEachBackEnd, ThreadsThatExitAfterAppendAsyncAreAllCommitted) {
  std::vector<Ticket> tickets;
  for (uint64_t i = 0; i < 40; ++i) {
    std::thread([&] {
      tickets.push_back(must(store().append_async(q0, {numbered(i, 5000)})));
    }).join();
  }
  for (uint64_t i = 0; i < 40; ++i) EXPECT_EQ(must(tickets[i].wait()).messages.at(0).offset, i);
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, 40, 5000));
}

TEST_P(OnEachBackEnd, ConcurrentProducersAreEachSeenInOrderByTailingReaders) {
  constexpr uint64_t kEach = 200;
  const Strings tags{"a", "b", "c"};
  Store& shared = store();
  std::vector<std::jthread> threads;
  for (const std::string& tag : tags) {
    threads.emplace_back([&] {
      for (uint64_t i = 0; i < kEach; ++i) {
        const Ticket ticket = must(shared.append_async(q0, {numbered(i, 700), tag}));
        if (i % 7 == 0) must(ticket.wait());
        if (i % 50 == 0) must(shared.checkpoint());
      }
    });
    threads.emplace_back([&] {
      Strings seen;
      for (uint64_t offset = 0; seen.size() < kEach;) {
        const Page page = must(shared.read(q0, offset, {.tags = tag, .wait = kForever}));
        for (const MessageView& message : page) seen.emplace_back(message.body());
        offset = page.next_offset();
      }
      EXPECT_EQ(seen, numbered_range(0, kEach, 700));
    });
  }
}

TEST_P(OnEachBackEnd, CloseRacingWithProducersReadersAndDeletesKeepsExactlyWhatWasAcknowledged) {
  Store& shared = store();
  const Queue doomed{"doomed", 0};
  std::latch busy(3);
  std::vector<std::jthread> threads;
  // Calls `work` until the store is closed, which happens once each has had 20 turns.
  const auto repeat = [&](std::function<Result<void>(uint64_t)> work) {
    threads.emplace_back([&busy, work = std::move(work)] {
      for (uint64_t turn = 0;; ++turn) {
        if (turn == 20) busy.count_down();
        const Result<void> done = work(turn);
        if (done || done.error().code == Errc::not_found) continue;
        EXPECT_TRUE(fails(done, Errc::closed));
        if (turn < 20) busy.count_down();
        return;
      }
    });
  };
  uint64_t acknowledged = 0;
  repeat([&](uint64_t turn) {
    return shared.append(q0, {numbered(turn)}).map([&](Placement) { ++acknowledged; });
  });
  repeat([&](uint64_t) {
    Batch batch;
    batch.create_topic(doomed.topic, 1);
    for (uint64_t i = 0; i < 100; ++i) batch.append(doomed, {numbered(i)});
    return shared.commit(batch).and_then(
        [&](const Receipt&) { return shared.delete_topic("doomed"); });
  });
  repeat([&](uint64_t) {
    std::this_thread::yield();
    return shared.read(doomed, 0).map(
        [](const Page& page) { EXPECT_EQ(bodies(page), numbered_range(0, 100)); });
  });
  busy.wait();
  must(shared.close());
  threads.clear();
  drop();
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, acknowledged));
}

TEST_P(OnEachBackEnd, PagesStayValidAfterTheirTopicStoreAndFilesAreGone) {
  const Strings sent = numbered_range(0, 300, 1000);
  append_all(store(), q0, sent);
  const Page page = must(store().read(q0, 0));  // Partly mapped, and partly from the write buffer.
  must(store().delete_topic("t"));
  close();
  std::filesystem::remove_all(path);
  EXPECT_EQ(bodies(page), sent);
}

TEST_F(Tickets, CloseCommitsWhatWasAcceptedAndTicketsOutliveTheStore) {
  const Ticket kept = must(store().append_async(q0, {"kept"}));
  must(store().append_async(q0, {"dropped"}));
  close();
  EXPECT_TRUE(kept.ready());
  EXPECT_EQ(must(kept.wait()).messages.at(0).offset, 0U);
  bool called = false;
  Ticket(kept).then([&](const Result<Receipt>& receipt) { called = receipt.has_value(); });
  EXPECT_TRUE(called);
  EXPECT_EQ(read_all(store(), q0), (Strings{"kept", "dropped"}));
}

TEST_F(Tickets, CallbacksRunInBatchOrderOnAnotherThreadBeforeCloseReturns) {
  Strings order;
  const auto caller = std::this_thread::get_id();
  for (int i = 0; i < 2000; ++i) {
    must(store().append_async(q0, {"m"})).then([&](const Result<Receipt>& receipt) {
      EXPECT_NE(std::this_thread::get_id(), caller);
      order.push_back(numbered(receipt.value().messages.at(0).offset));
    });
  }
  close();
  EXPECT_EQ(order, numbered_range(0, 2000));
}

TEST_F(Tickets, CallbackThatThrowsIsLoggedAndLaterOnesRun) {
  Strings events;
  options.log = [&](LogLevel level, std::string_view text) {
    if (level == LogLevel::error) events.emplace_back(text);
  };
  must(store().append_async(q0, {})).then([](const auto&) { throw std::runtime_error("oops"); });
  must(store().append_async(q0, {})).then([&](const auto&) { events.emplace_back("second"); });
  close();
  EXPECT_EQ(events, (Strings{"a callback threw: oops", "second"}));
}

TEST_F(Tickets, CallbackMayMakeABlockingCommit) {
  Store& shared = store();
  std::promise<Result<Placement>> placed;
  must(shared.append_async(q0, {"outer"})).then([&](const auto&) {
    placed.set_value(shared.append(q0, {"inner"}));
  });
  EXPECT_EQ(must(placed.get_future().get()).offset, 1U);
  EXPECT_EQ(read_all(shared, q0), (Strings{"outer", "inner"}));
  close();
}

TEST_F(Tickets, CallbackMayCloseTheStore) {
  Store& shared = store();
  std::promise<Result<void>> closed;
  must(shared.append_async(q0, {"last"})).then([&](const auto&) {
    closed.set_value(shared.close());
  });
  must(closed.get_future().get());
  EXPECT_TRUE(fails(shared.append(q0, {}), Errc::closed));
  drop();
  EXPECT_EQ(read_all(store(), q0), Strings{"last"});
}

TEST_F(Tickets, CallbackMayDestroyTheStoreAndLaterOnesStillRun) {
  Ticket first = must(store().append_async(q0, {"first"}));
  Ticket second = must(store().append_async(q0, {"second"}));
  std::promise<void> both_attached;
  const auto later = std::make_shared<std::promise<Result<Receipt>>>();
  auto outcome = later->get_future();
  std::move(first).then([&, attached = both_attached.get_future().share()](const auto&) {
    attached.wait();
    drop();
  });
  std::move(second).then([later](Result<Receipt> got) { later->set_value(std::move(got)); });
  both_attached.set_value();
  EXPECT_EQ(must(outcome.get()).messages.at(0).offset, 1U);
  EXPECT_EQ(read_all(store(), q0), (Strings{"first", "second"}));
}

TEST_F(OnSimDisk, AcceptedBatchIsInvisibleUntilStepsCommitItAndRunCallbacksInOrder) {
  Ticket first = must(store().append_async(q0, {"first"}));
  Ticket second = must(store().append_async(q0, {"second"}));
  EXPECT_FALSE(first.ready());
  EXPECT_EQ(read_all(store(), q0), Strings{});
  Strings order;
  std::move(second).then([&](const auto&) { order.emplace_back("second"); });
  std::move(first).then([&](const auto&) { order.emplace_back("first"); });
  while (order.size() < 2) store().step();
  EXPECT_EQ(order, (Strings{"first", "second"}));
  EXPECT_EQ(read_all(store(), q0), order);
}

TEST_F(OnSimDisk, CallbackRunByAStepMayDestroyTheStore) {
  Ticket first = must(store().append_async(q0, {"first"}));
  Ticket second = must(store().append_async(q0, {"second"}));
  bool later_ran = false;
  std::move(first).then([&](const auto&) { drop(); });
  std::move(second).then([&](const Result<Receipt>& receipt) { later_ran = receipt.has_value(); });
  while (!later_ran) store().step();
  EXPECT_EQ(read_all(store(), q0), (Strings{"first", "second"}));
}

TEST_F(Footprint, LogAndIndexAddAtMost48BytesToAMessage) {
  constexpr uint64_t kMessages = 1 << 17;
  options.memory_budget = size_t{16} << 20;
  options.segment_bytes = uint64_t{8} << 20;
  Batch batch;
  for (uint64_t i = 0; i < kMessages / 2; ++i) batch.append(q0, {"body", "tag", "key"});
  must(store().commit(batch));
  must(store().commit(batch));
  const uint64_t log_bytes = stats().log_bytes;
  close();
  const uint64_t derived_bytes = std::filesystem::file_size(path + "/index/queues") +
                                 std::filesystem::file_size(path + "/checkpoint");
  EXPECT_LE(log_bytes + derived_bytes, kMessages * (48 + std::string_view("bodytagkey").size()));
  EXPECT_EQ(stats().messages, kMessages);
}

// Changing one of these would reorder the keyed messages of every existing store.
TEST(QueueForKey, FixedKeysMapToFixedQueues) {
  EXPECT_EQ(queue_for_key("", 1000), 138U);
  EXPECT_EQ(queue_for_key("a", 1000), 719U);
  EXPECT_EQ(queue_for_key("clé", 1000), 242U);
  EXPECT_EQ(queue_for_key(std::string(300, 'k'), 1000), 296U);
  EXPECT_EQ(queue_for_key("order-1", 4), 2U);
  EXPECT_EQ(queue_for_key("order-1", UINT32_MAX), 2521992569U);
  EXPECT_EQ(queue_for_key("order-1", 1), 0U);
  EXPECT_EQ(queue_for_key("order-1", 0), 0U);
}

}  // namespace
}  // namespace spool::test
