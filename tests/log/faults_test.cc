// A disk that fills up, stalls or returns errors.
#include <future>

#include "support/fixtures.h"

namespace spool::test {
namespace {

using Call = SimDisk::Call;

// Each test runs with the store's own threads, and again without.
class Faults : public OnSimDisk, public ::testing::WithParamInterface<bool> {
 protected:
  static constexpr size_t kBodyBytes = 3000;

  Faults() { options.threads = GetParam(); }

  // Returns how many appends it took.
  uint64_t append_until_the_disk_is_full() {
    store();
    disk.set_free_bytes(0);
    for (uint64_t count = 0;; ++count) {
      const auto placed = store().append(q0, {numbered(count, kBodyBytes)});
      if (placed) continue;
      EXPECT_TRUE(fails(placed, Errc::no_space, {path}));
      return count;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Store, Faults, ::testing::Bool(),
                         [](const auto& run) { return run.param ? "Threads" : "Steps"; });

TEST_P(Faults, FullDiskAtARollRefusesCommitsUntilThereIsSpaceAgain) {
  const uint64_t count = append_until_the_disk_is_full();
  EXPECT_TRUE(fails(store().append_async(q0, {}, WhenFull::fail), Errc::no_space));
  EXPECT_TRUE(fails(store().checkpoint(), Errc::no_space));
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, count, kBodyBytes));
  disk.set_free_bytes(SimDisk::kUnlimited);
  EXPECT_EQ(must(store().append(q0, {numbered(count, kBodyBytes)})).offset, count);
  must(store().checkpoint());
  cut_power();
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, count + 1, kBodyBytes));
}

TEST_P(Faults, StoreThatCrashedOnAFullDiskOpensToBeReadAndLaterResumes) {
  const uint64_t count = append_until_the_disk_is_full();
  cut_power();
  disk.set_free_bytes(0);
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, count, kBodyBytes));
  const uint64_t end = stats().log_bytes;
  disk.set_free_bytes(SimDisk::kUnlimited);
  EXPECT_GT(must(store().append(q1, {"resumed"})).position, end);
  cut_power();
  EXPECT_EQ(read_all(store(), q1), Strings{"resumed"});
}

TEST_P(Faults, FullDiskStopsProducersThenRetriesAndLastAcknowledgements) {
  const Cursor cursor{"c", q0};
  must(store().open_cursor(cursor));
  append_until_the_disk_is_full();
  Batch retry;
  retry.ack(cursor, {0, 1});
  retry.append(q1, {"again"});
  must(store().commit(retry));
  EXPECT_TRUE(fails(store().commit(retry), Errc::no_space));
  Batch ack;
  ack.ack(cursor, {1, 2});
  must(store().commit(ack));
  EXPECT_EQ(must(store().cursor(cursor)).floor, 2U);
}

TEST_P(Faults, FilesThatCannotBeOpenedForAWhileRefuseCommitsButNeedNoReopen) {
  append_all(store(), q0, numbered_range(0, 100, kBodyBytes));
  while (store().step()) {
  }
  disk.fail(SimDisk::Call::open, "/log", SimDisk::kUnlimited);
  uint64_t count = 100;
  Result<Placement> last;
  while ((last = store().append(q0, {numbered(count, kBodyBytes)}))) ++count;
  EXPECT_TRUE(fails(last, Errc::io));
  disk.disarm();
  EXPECT_EQ(must(store().append(q0, {})).offset, count);
}

TEST_P(Faults, TicketOfARepeatedBatchVouchesForEarlierBatchesToo) {
  Batch once;
  once.identify("client", 1);
  must(store().commit(once));
  const Ticket earlier = must(store().append_async(q0, {"earlier"}));
  EXPECT_TRUE(must(must(store().commit_async(once)).wait()).duplicate);
  EXPECT_TRUE(earlier.ready());
}

TEST_P(Faults, CreationOnAFullDiskFailsAndSucceedsOnceThereIsSpace) {
  for (const uint64_t free_bytes : {uint64_t{0}, kSegmentBytes}) {
    disk.set_free_bytes(free_bytes);
    EXPECT_TRUE(fails(try_open(), Errc::no_space));
  }
  disk.set_free_bytes(SimDisk::kUnlimited);
  EXPECT_EQ(must(store().append(q0, {})).offset, 0U);
}

TEST_P(Faults, IndexThatCannotGrowStopsAppendsAndCatchesUpOnceItCan) {
  options.segment_bytes = uint64_t{1} << 20;
  Batch batch;
  for (uint64_t i = 0; i < 1000; ++i) batch.append(q0, {numbered(i)});
  store();
  disk.set_free_bytes(0);
  // Five such batches fill the index's buffers, and are far from filling the segment.
  for (int i = 0; i < 5; ++i) must(store().commit(batch));
  EXPECT_TRUE(fails(store().commit(batch), Errc::no_space, {"index"}));
  EXPECT_EQ(bodies(must(store().read(q0, 4000))), numbered_range(0, 1000));
  disk.set_free_bytes(SimDisk::kUnlimited);
  EXPECT_EQ(must(store().commit(batch)).messages.at(0).offset, 5000U);
  reopen();
  EXPECT_EQ(read_all(store(), q0).size(), 6000U);
  EXPECT_EQ(stats().index_repairs, 0U);
}

TEST_P(Faults, FailedFlushMeansOutcomeUnknownAndNoCommitsUntilAReopen) {
  must(store().append(q0, {"safe"}));
  const std::string segment = segments().at(0);
  disk.fail(Call::flush, segment);
  EXPECT_TRUE(fails(store().append(q0, {"only in the cache"}), Errc::outcome_unknown, {segment}));
  EXPECT_TRUE(fails(store().append(q0, {"refused"}), Errc::needs_reopen));
  EXPECT_EQ(stats().failure.value_or(Error{}).code, Errc::io);
  EXPECT_EQ(read_all(store(), q0), Strings{"safe"});
  EXPECT_TRUE(fails(store().close(), Errc::io, {segment}));
  drop();
  must(store().append(q0, {"next"}));
  cut_power();
  EXPECT_EQ(read_all(store(), q0), (Strings{"safe", "next"}));
}

TEST_P(Faults, OneFailedWriteAmongManyInFlightAcknowledgesOnlyAPrefix) {
  options.segment_bytes = uint64_t{1} << 20;
  store();
  disk.stall(true);
  std::vector<Ticket> tickets;
  while (auto ticket = store().append_async(q0, {numbered(tickets.size(), 9000)}, WhenFull::fail)) {
    tickets.push_back(*ticket);
    store().step();
  }
  disk.fail(Call::write, ".seg");
  disk.stall(false);
  EXPECT_TRUE(fails(store().close(), Errc::io));
  drop();
  size_t acknowledged = 0;
  while (tickets.at(acknowledged).wait()) ++acknowledged;
  for (size_t i = acknowledged; i < tickets.size(); ++i) {
    EXPECT_TRUE(fails(tickets[i].wait(), Errc::outcome_unknown));
  }
  const Strings kept = read_all(store(), q0);
  EXPECT_GE(kept.size(), acknowledged);
  EXPECT_EQ(kept, numbered_range(0, kept.size(), 9000));
}

TEST_F(OnSimDisk, RollThatFailsDuringCloseStillSettlesItsTicket) {
  const Ticket ticket = must(store().append_async(q0, {numbered(0, 55'000)}));
  disk.fail(Call::change_name, "spare");
  EXPECT_TRUE(fails(store().close(), Errc::io));
  ASSERT_TRUE(ticket.ready());
  EXPECT_TRUE(fails(ticket.wait(), Errc::outcome_unknown));
}

TEST_P(Faults, StalledDiskBoundsWhatIsAcceptedAndThenPushesBack) {
  options.segment_bytes = uint64_t{1} << 20;
  store();
  disk.stall(true);
  uint64_t count = 0;
  const auto append = [&](WhenFull full) {
    return store().append_async(q0, {numbered(count, kBodyBytes)}, full);
  };
  while (append(WhenFull::fail)) ++count;
  EXPECT_TRUE(fails(append(WhenFull::fail), Errc::back_pressure, {"write buffer is full"}));
  EXPECT_LE(stats().unflushed_bytes, options.memory_budget / 2);
  EXPECT_GE(count * kBodyBytes, options.memory_budget / 8);
  EXPECT_EQ(read_all(store(), q0), Strings{});

  auto patient = std::async(std::launch::async, append, WhenFull::wait);
  disk.stall(false);
  must(must(patient.get()).wait());
  EXPECT_EQ(read_all(store(), q0), numbered_range(0, count + 1, kBodyBytes));
}

TEST_F(OnSimDisk, ErrorInAnyOneCallOfARecoveryLosesNothing) {
  const Strings sent = numbered_range(0, 100, 2000);
  append_all(store(), q0, sent);
  uint64_t refusals = 0;
  for (uint64_t nth = 1; disk.failures() >= nth - 1 && nth < 100; ++nth) {
    cut_power();
    disk.schedule(SimDisk::Fault::io_error, nth);
    if (const auto opened = try_open(); !opened) {
      EXPECT_TRUE(fails(opened, Errc::io));
      ++refusals;
    }
    disk.disarm();
    ASSERT_EQ(read_all(store(), q0), sent) << "after an error in call " << nth;
  }
  EXPECT_GT(refusals, 10U);
}

TEST_F(OnSimDisk, CreationKilledAtAnyCallIsFinishedDurablyByTheNextOpen) {
  // Several times at each call, since a power cut may keep an unflushed directory by chance.
  for (uint64_t run = 0; run < 400; ++run) {
    SimDisk fresh(run);
    options.disk = &fresh;
    path = "/two/parents/store";
    fresh.schedule(SimDisk::Fault::kill, 1 + (run % 50));
    (void)try_open();
    fresh.disarm();
    fresh.restart();
    must(must(try_open()).create_topic("kept"));
    fresh.cut_power();
    fresh.restart();
    ASSERT_TRUE(must(try_open()).topic("kept")) << "killed at call " << 1 + (run % 50);
  }
}

TEST_F(OnSimDisk, ReadErrorDuringReplayFailsTheOpenAndChangesNothing) {
  must(store().append(q0, {"unvouched"}));
  cut_power();
  const auto before = disk.files(path);
  disk.fail(Call::read, ".seg");
  EXPECT_TRUE(fails(try_open(), Errc::io, {".seg"}));
  EXPECT_TRUE(disk.files(path) == before);
  EXPECT_EQ(read_all(store(), q0), Strings{"unvouched"});
}

TEST_F(OnSimDisk, SegmentThatCannotBeMappedIsReadInsteadOrGivesAnError) {
  must(store().append(q0, {"a"}));
  reopen();
  disk.fail(Call::map, ".seg", SimDisk::kUnlimited);
  EXPECT_EQ(read_all(store(), q0), Strings{"a"});
  EXPECT_EQ(disk.failures(), 1U);
  disk.fail(Call::read, ".seg", SimDisk::kUnlimited);
  EXPECT_TRUE(fails(store().read(q0, 0), Errc::io, {".seg"}));
}

TEST_F(OnSimDisk, MappingThatShowsZerosNeverReachesTheReader) {
  const std::vector<Placement> placed = append_all(store(), q0, {"a", "b"});
  reopen();
  disk.blank_mappings();
  EXPECT_EQ(read_all(store(), q0), (Strings{"a", "b"}));
  EXPECT_EQ(bodies(must(store().read_at(placed[1].position))), Strings{"b"});
}

}  // namespace
}  // namespace spool::test
