// Finding messages: by offset, position, tag and time, and by waiting for them.
#include <xxhash.h>

#include <future>

#include "support/fixtures.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using Reads = OnSimDisk;

TEST_F(Reads, PageStartsAtAnyOffsetWhetherItsIndexIsOnDiskOrInMemory) {
  append_all(store(), q0, numbered_range(0, 500));
  append_all(store(), q1, numbered_range(1000, 1100));
  reopen();
  append_all(store(), q0, numbered_range(500, 600));
  for (uint64_t offset = 0; offset <= 600; ++offset) {
    const Page page = must(store().read(q0, offset, {.max_messages = 40}));
    const uint64_t next = std::min<uint64_t>(offset + 40, 600);
    ASSERT_EQ(bodies(page), numbered_range(offset, next));
    ASSERT_EQ(page.next_offset(), next);
    ASSERT_EQ(page.end_offset(), 600U);
  }
}

TEST_F(Reads, MaxBytesCountsWholeRecordsButAlwaysAllowsOne) {
  append_all(store(), q0, numbered_range(0, 5, 68));  // 100 bytes with its header.
  for (const auto& [max_bytes, count] : {std::pair{0U, 1U}, {299U, 2U}, {300U, 3U}, {999U, 5U}}) {
    const Page page = must(store().read(q0, 0, {.max_bytes = max_bytes}));
    EXPECT_EQ(bodies(page), numbered_range(0, count, 68));
    EXPECT_EQ(page.next_offset(), count);
  }
}

TEST_F(Reads, OnlyAMessagesOwnPositionFindsItEvenWithARecordCopiedIntoABody) {
  const Placement real = must(store().append(q1, {"real"}));
  const auto [file, offset] = locate(real.position);
  const std::string record = disk.files(path).at(file).substr(offset, 36);
  const Placement carrier = must(store().append(q0, {record}));
  for (int pass = 0; pass < 2; ++pass, reopen()) {
    const Page page = must(store().read_at(real.position));
    EXPECT_EQ(bodies(page), Strings{"real"});
    EXPECT_EQ(page.queue(), q1);
    for (uint64_t inside = 1; inside < 80; ++inside) {
      EXPECT_TRUE(fails(store().read_at(carrier.position + inside), Errc::not_found));
    }
    EXPECT_TRUE(fails(store().read_at(0), Errc::not_found));
  }
}

TEST_F(Reads, TagExpressionSelectsExactlyItsTags) {
  for (const char* tag : {"a", "", "b", "a b", "A", "ab", "a"})
    must(store().append(q0, {tag, tag}));
  EXPECT_EQ(read_all(store(), q0, "a"), (Strings{"a", "a"}));
  EXPECT_EQ(read_all(store(), q0, " b||a b || none || b "), (Strings{"b", "a b"}));
  EXPECT_EQ(read_all(store(), q0, " * ").size(), 7U);
  EXPECT_EQ(read_all(store(), q0, "").size(), 7U);
  const Page nothing = must(store().read(q0, 0, {.tags = "none"}));
  EXPECT_TRUE(nothing.empty());
  EXPECT_EQ(nothing.next_offset(), 7U);
}

std::string tag_with_hash(uint16_t hash) {
  for (uint64_t i = 0;; ++i) {
    std::string tag = numbered(i);
    if (static_cast<uint16_t>(XXH3_64bits(tag.data(), tag.size())) == hash) return tag;
  }
}

TEST_F(Reads, TagsThatShareAHashWithTheWantedOneAreLeftOut) {
  const std::string twin = tag_with_hash(static_cast<uint16_t>(XXH3_64bits("wanted", 6)));
  const std::string like_untagged = tag_with_hash(0);
  Batch batch;
  for (int i = 0; i < 100; ++i) batch.append(q0, {"twin", twin});
  batch.append(q0, {"match", "wanted"});
  batch.append(q0, {"untagged"});
  batch.append(q0, {"zero", like_untagged});
  must(store().commit(batch));
  const Page page = must(store().read(q0, 0, {.tags = "wanted", .max_messages = 1}));
  EXPECT_EQ(bodies(page), Strings{"match"});
  EXPECT_EQ(page.next_offset(), 101U);
  EXPECT_EQ(read_all(store(), q0, like_untagged), Strings{"zero"});
}

TEST_F(Reads, OneMatchBehindVeryManyOthersIsFoundByOneReadThatSkipsTheirSegments) {
  options.segment_bytes = uint64_t{1} << 20;
  Batch batch;
  for (int i = 0; i < 1000; ++i) batch.append(q0, {.tag = "hay"});
  for (int i = 0; i < 300; ++i) must(store().commit(batch));
  must(store().append(q0, {"found", "needle"}));
  reopen();
  disk.fail(SimDisk::Call::open, segments().at(1), SimDisk::kUnlimited);
  const Page page = must(store().read(q0, 0, {.tags = "needle"}));
  ASSERT_EQ(bodies(page), Strings{"found"});
  EXPECT_EQ(page[0].offset(), 300'000U);
  EXPECT_EQ(disk.failures(), 0U);
}

TEST_F(Reads, SeekFindsTheFirstMessageAtOrAfterATimeThoughTheClockSteppedBack) {
  const Timestamp start = clock.now();
  EXPECT_EQ(must(store().seek(q0, start)), 0U);
  std::vector<Timestamp> times;
  for (int i = 0; i < 500; ++i) {
    clock.set(clock.now() + (i % 150 == 149 ? -200ms : 2ms));
    times.push_back(clock.now());
    must(store().append_async(q0, {}));
  }
  reopen();
  for (Timestamp time = start - 2ms; time < start + 520ms; time += 1ms) {
    uint64_t first = 0;
    while (first < times.size() && times[first] < time) ++first;
    ASSERT_EQ(must(store().seek(q0, time)), first);
  }
  EXPECT_EQ(must(store().seek(q0, Timestamp::min())), 0U);
  EXPECT_EQ(must(store().seek(q0, Timestamp::max())), 500U);
}

class Waits : public OnRealDisk {
 protected:
  using Indexes = std::vector<size_t>;

  // Both return once the call is asleep.
  void start_read(const ReadOptions& given) {
    reading = std::async(std::launch::async,
                         [&shared = store(), given, this] { return shared.read(q0, 0, given); });
    clock.await_sleepers(++sleepers_);
  }
  void start_wait(const std::vector<QueueOffset>& queues, std::chrono::milliseconds timeout) {
    waiting = std::async(std::launch::async, [&shared = store(), queues, timeout, this] {
      return shared.wait(queues, timeout, stop.get_token());
    });
    clock.await_sleepers(++sleepers_);
  }

  std::stop_source stop;
  std::future<Result<Page>> reading;
  std::future<Result<Indexes>> waiting;

 private:
  int sleepers_ = 0;
};

TEST_F(Waits, FilteredReadSleepsThroughOtherTagsAndWakesForItsOwn) {
  start_read({.tags = "mine", .wait = 10s});
  must(store().append(q0, {"no", "other"}));
  clock.advance(9999ms);
  clock.set(clock.now() + 24h);  // The wall clock has no say in a wait.
  must(store().append(q0, {"yes", "mine"}));
  EXPECT_EQ(bodies(must(reading.get())), Strings{"yes"});
}

TEST_F(Waits, TimeoutGivesAnEmptyResultThatSkipsWhatDidNotMatch) {
  must(store().append(q0, {"no", "other"}));
  start_read({.tags = "mine", .wait = 10s});
  start_wait({{q0, 1}, {q1, 0}}, 10s);
  clock.advance(10s);
  const Page page = must(reading.get());
  EXPECT_TRUE(page.empty());
  EXPECT_EQ(page.next_offset(), 1U);
  EXPECT_EQ(must(waiting.get()), Indexes{});
}

TEST_F(Waits, StopTokenCancelsThem) {
  start_read({.wait = kForever, .stop = stop.get_token()});
  start_wait({{q0, 0}}, kForever);
  stop.request_stop();
  EXPECT_TRUE(fails(reading.get(), Errc::cancelled));
  EXPECT_TRUE(fails(waiting.get(), Errc::cancelled));
}

TEST_F(Waits, CloseEndsThemEvenOnNoQueues) {
  start_read({.wait = kForever});
  start_wait({}, kForever);
  must(store().close());
  EXPECT_TRUE(fails(reading.get(), Errc::closed));
  EXPECT_TRUE(fails(waiting.get(), Errc::closed));
}

TEST_F(Waits, DeletingTheirTopicEndsThemButDeletingAnotherDoesNot) {
  must(store().create_topic("other"));
  start_read({.wait = kForever});
  start_wait({{q1, 0}, {{"other", 0}, 0}}, kForever);
  must(store().delete_topic("other"));
  EXPECT_TRUE(fails(waiting.get(), Errc::not_found, {"deleted"}));
  must(store().append(q0, {"still waiting"}));
  EXPECT_EQ(bodies(must(reading.get())), Strings{"still waiting"});
}

TEST_F(Waits, WaitOnThousandsOfQueuesNamesExactlyThoseThatGrew) {
  must(store().grow_topic("t", 5000));
  std::vector<QueueOffset> queues;
  for (uint32_t index = 1; index < 5000; ++index) queues.push_back({{"t", index}, 0});
  start_wait(queues, kForever);
  must(store().append(q0, {"not waited for"}));
  Batch batch;
  batch.append({"t", 4999}, {});
  batch.append({"t", 18}, {});
  must(store().commit(batch));
  EXPECT_EQ(must(waiting.get()), (Indexes{17, 4998}));
  EXPECT_EQ(must(store().wait(queues, 0ms)), (Indexes{17, 4998}));
}

}  // namespace
}  // namespace spool::test
