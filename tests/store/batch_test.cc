// What a batch can change: topics, cursors and the table, with preconditions and repeats.
#include "support/fixtures.h"

namespace spool::test {
namespace {

using Ranges = std::vector<OffsetRange>;
using Topics = OnSimDisk;
using Table = OnSimDisk;
using Batches = OnSimDisk;

TEST_F(Topics, CreatedAndGrownTopicsAreListedByNameAfterAReopen) {
  EXPECT_EQ(must(store().create_topic("zebra")).queues.size(), 4U);
  must(store().create_topic("../注文 /x", {.queues = 1}));
  must(store().append(q1, {"old"}));
  EXPECT_EQ(must(store().create_topic("t", {.queues = 9})).queues.size(), 2U);
  must(store().grow_topic("t", 3));
  append_all(store(), {"t", 2}, {"a", "b"});
  reopen();
  Strings names;
  for (const Topic& topic : must(store().topics())) names.push_back(topic.name);
  EXPECT_EQ(names, (Strings{"../注文 /x", "t", "zebra"}));
  EXPECT_EQ(must(store().topic("t")).queues, (Ranges{{0, 0}, {0, 1}, {0, 2}}));
  EXPECT_EQ(stats().topics, 3U);
  EXPECT_EQ(stats().queues, 8U);
  EXPECT_EQ(stats().messages, 3U);
}

TEST_F(Topics, NameReusedAfterADeleteHasNoOldMessagesOrCursors) {
  const Placement old = append_all(store(), q0, numbered_range(0, 100)).front();
  must(store().open_cursor({"c", q0}));
  must(store().delete_topic("t"));
  EXPECT_TRUE(fails(store().read(q0, 0), Errc::not_found));
  must(store().create_topic("t"));
  EXPECT_EQ(must(store().append(q0, {"new"})).offset, 0U);
  cut_power();
  EXPECT_EQ(read_all(store(), q0), Strings{"new"});
  EXPECT_TRUE(must(store().cursors("t")).empty());
  EXPECT_TRUE(fails(store().read_at(old.position), Errc::not_found));
}

class Cursors : public OnSimDisk {
 protected:
  Cursors() {
    append_all(store(), q0, numbered_range(0, 20));
    must(store().open_cursor(cursor));
  }

  Result<Receipt> ack(OffsetRange offsets) {
    Batch batch;
    batch.ack(cursor, offsets);
    return store().commit(batch);
  }

  // The acknowledged offsets, with those below the floor first.
  Ranges acked() {
    CursorState state = must(store().cursor(cursor));
    state.acked.insert(state.acked.begin(), {0, state.floor});
    return state.acked;
  }

  const Cursor cursor{"billing", q0};
};

TEST_F(Cursors, AcksOutOfOrderMergeAndRaiseTheFloorWhenTheGapCloses) {
  for (const OffsetRange range : Ranges{{5, 7}, {10, 12}, {7, 8}, {15, 15}, {11, 14}}) {
    must(ack(range));
  }
  reopen();
  EXPECT_EQ(acked(), (Ranges{{0, 0}, {5, 8}, {10, 14}}));
  must(ack({0, 5}));
  EXPECT_EQ(acked(), (Ranges{{0, 8}, {10, 14}}));
  must(ack({2, 20}));
  EXPECT_EQ(acked(), (Ranges{{0, 20}}));
}

TEST_F(Cursors, CreateKeepsAnExistingCursorResetForgetsItsAcksAndDeleteRemovesIt) {
  must(ack({5, 7}));
  Batch batch;
  batch.create_cursor(cursor, 9);
  must(store().commit(batch));
  EXPECT_EQ(acked(), (Ranges{{0, 0}, {5, 7}}));
  batch.reset_cursor(cursor, 3);
  must(store().commit(batch));
  EXPECT_EQ(acked(), (Ranges{{0, 3}}));
  batch.delete_cursor(cursor);
  must(store().commit(batch));
  EXPECT_TRUE(fails(store().cursor(cursor), Errc::not_found, {"billing"}));
  EXPECT_TRUE(fails(ack({0, 1}), Errc::not_found, {"billing"}));
}

TEST_F(Cursors, AckOfOffsetsThatTheQueueHadNotReachedIsRefused) {
  EXPECT_TRUE(fails(ack({19, 21}), Errc::out_of_range, {"21", "20"}));
  EXPECT_TRUE(fails(ack({3, 2}), Errc::invalid_argument, {"backwards"}));
  Batch batch;
  batch.append(q0, {"20"});
  batch.ack(cursor, {20, 21});
  EXPECT_TRUE(fails(store().commit(batch), Errc::out_of_range));
  EXPECT_EQ(acked(), (Ranges{{0, 0}}));
  EXPECT_EQ(stats().messages, 20U);
}

TEST_F(Cursors, FloorPreconditionSeesABatchStillInFlight) {
  Batch claim;
  claim.expect_floor(cursor, 0);
  claim.ack(cursor, {0, 1});
  claim.append(q1, {"claimed"});
  const Ticket first = must(store().commit_async(claim));
  EXPECT_EQ(acked(), (Ranges{{0, 0}}));
  EXPECT_TRUE(fails(store().commit_async(claim), Errc::conflict, {"billing", "floor 1, not 0"}));
  must(first.wait());
  EXPECT_EQ(read_all(store(), q1), Strings{"claimed"});
}

TEST_F(Table, PutsAndErasesApplyInOrderAndScanByPrefixAfterAReopen) {
  const std::string binary("b/\0\xFF", 4);
  Batch batch;
  for (const char* key : {"b/2", "a", "b/1", "c", "b/gone"}) batch.put(key, "old");
  batch.put("b/1", "");
  batch.put(binary, binary);
  batch.erase("b/gone");
  batch.erase("never there");
  must(store().commit(batch));
  reopen();
  EXPECT_EQ(must(store().scan("b/")),
            (std::vector<TableEntry>{{binary, binary}, {"b/1", ""}, {"b/2", "old"}}));
  EXPECT_EQ(must(store().get("b/1")), "");
  EXPECT_EQ(must(store().get("b/gone")), std::nullopt);
}

TEST_F(Table, ValuePreconditionsSeeBatchesStillInFlight) {
  const auto swap = [&](std::optional<std::string_view> from, std::string_view to) {
    Batch batch;
    batch.put("owner", to);
    batch.expect_value("owner", from);
    return store().commit_async(batch);
  };
  EXPECT_TRUE(fails(swap("", "x"), Errc::conflict, {"owner", "is absent"}));
  must(swap(std::nullopt, "a"));
  EXPECT_TRUE(fails(swap(std::nullopt, "x"), Errc::conflict, {"is present"}));
  EXPECT_TRUE(fails(swap("b", "x"), Errc::conflict, {"another value"}));
  EXPECT_EQ(must(store().get("owner")), std::nullopt);
  must(must(swap("a", "b")).wait());
  EXPECT_EQ(must(store().get("owner")), "b");
}

TEST_F(Batches, OneBadChangeAtTheEndStoresNoneOfTheOthers) {
  Batch batch;
  batch.create_topic("fresh");
  batch.append({"fresh", 3}, {"a"});
  batch.append(q0, {"b"});
  batch.create_cursor({"c", q0});
  batch.put("k", "v");
  batch.append({"t", 2}, {"no such queue"});
  const uint64_t before = stats().log_bytes;
  EXPECT_TRUE(fails(store().commit(batch), Errc::not_found, {"no queue 2"}));
  EXPECT_EQ(stats().log_bytes, before);
  EXPECT_TRUE(fails(store().append({"fresh", 0}, {}), Errc::not_found));

  must(store().grow_topic("t", 3));
  const Receipt receipt = must(store().commit(batch));
  ASSERT_EQ(receipt.messages.size(), 3U);
  for (const Placement& placement : receipt.messages) EXPECT_EQ(placement.offset, 0U);
  EXPECT_EQ(read_all(store(), {"fresh", 3}), Strings{"a"});
}

TEST_F(Batches, TopicChangesInFlightBindTheBatchesAfterThem) {
  Batch batch;
  batch.create_topic("fresh");
  batch.delete_topic("t");
  must(store().commit_async(batch));
  EXPECT_TRUE(fails(store().append_async(q0, {}), Errc::not_found));
  must(store().append({"fresh", 0}, {"a"}));
  EXPECT_EQ(read_all(store(), {"fresh", 0}), Strings{"a"});
}

TEST_F(Batches, ClearedBatchForgetsItsErrorAndCommitsAsAnEmptyOne) {
  Batch batch;
  batch.append(q0, {"a"});
  batch.create_topic("");
  EXPECT_TRUE(fails(store().commit(batch), Errc::invalid_argument));
  batch.clear();
  EXPECT_EQ(batch.bytes(), 0U);
  const Ticket earlier = must(store().append_async(q0, {"b"}));
  EXPECT_TRUE(must(store().commit(batch)).messages.empty());
  EXPECT_TRUE(earlier.ready());
  EXPECT_EQ(read_all(store(), q0), Strings{"b"});
}

class Repeats : public OnSimDisk {
 protected:
  Result<Ticket> send(std::string_view client, uint64_t sequence) {
    Batch batch;
    batch.identify(client, sequence);
    batch.append(q0, {numbered(sequence)});
    batch.append(q1, {client});
    return store().commit_async(batch);
  }
  Receipt sent(std::string_view client, uint64_t sequence) {
    return must(must(send(client, sequence)).wait());
  }
};

TEST_F(Repeats, RepeatGetsTheFirstReceiptInFlightAfterAPowerCutAndAfterAClose) {
  const Ticket first = must(send("c", 7));
  const Receipt early = sent("c", 7);
  const Receipt original = must(first.wait());
  EXPECT_FALSE(original.duplicate);
  cut_power();
  const Receipt replayed = sent("c", 7);
  reopen();
  for (const Receipt& repeat : {early, replayed, sent("c", 7)}) {
    EXPECT_TRUE(repeat.duplicate);
    EXPECT_EQ(repeat.messages, original.messages);
  }
  EXPECT_FALSE(sent("other", 7).duplicate);
  EXPECT_EQ(read_all(store(), q1), (Strings{"c", "other"}));
}

TEST_F(Repeats, SkippedOrForgottenSequenceIsAConflict) {
  for (uint64_t i = 0; i <= Batch::kRememberedSequences; ++i) must(send("c", 2 * i));
  reopen();
  EXPECT_TRUE(fails(send("c", 0), Errc::conflict, {"not remembered"}));
  EXPECT_TRUE(fails(send("c", 3), Errc::conflict, {"never committed"}));
  EXPECT_EQ(sent("c", 2).messages.at(0).offset, 1U);
}

TEST_F(Repeats, OneClientTooManyEvictsTheOneThatCommittedLongestAgo) {
  for (uint64_t i = 0; i < Batch::kRememberedClients; ++i) must(send(numbered(i), 1));
  must(send("0", 2));
  reopen();
  must(send("newcomer", 1));
  EXPECT_TRUE(sent("0", 1).duplicate);
  EXPECT_TRUE(sent("2", 1).duplicate);
  EXPECT_FALSE(sent("1", 1).duplicate);
}

}  // namespace
}  // namespace spool::test
