// Files that are torn, rotten, short or gone: what is cut, what is refused and what heals.
#include <xxhash.h>

#include <cstring>

#include "support/fixtures.h"

namespace spool::test {
namespace {

using namespace std::chrono_literals;
using std::to_string;

class Damage : public OnSimDisk {
 protected:
  static constexpr size_t kBodyBytes = 1000;

  // Leaves a closed store of several segments.
  std::vector<Placement> fill() {
    auto placed = append_all(store(), q0, sent);
    close();
    return placed;
  }

  std::string content(const std::string& file) { return disk.files(path).at(file); }

  void replace(const std::string& file, const std::string& bytes) {
    const auto fresh = must(disk.open(file, Disk::Open::create));
    must(fresh->write(0, bytes, true));
  }

  void flip(uint64_t position) {
    const auto [file, offset] = locate(position);
    disk.flip_bit(file, offset, position % 8);
  }

  std::string place_of(uint64_t position) const {
    const auto [file, offset] = locate(position);
    return file + " is damaged at offset " + to_string(offset);
  }

  void expect_refused_untouched(Errc code, Parts parts) {
    const auto before = disk.files(path);
    EXPECT_TRUE(fails(try_open(), code, parts));
    EXPECT_TRUE(disk.files(path) == before);
  }

  void expect_rebuilt(const std::string& reason) {
    EXPECT_EQ(store().recovery().rebuild_reason, reason);
    EXPECT_EQ(store().recovery().replayed_messages, sent.size());
    EXPECT_EQ(read_all(store(), q0), sent);
    reopen();
    EXPECT_EQ(store().recovery().rebuild_reason, "");
    EXPECT_EQ(read_all(store(), q0), sent);
    close();
  }

  const Strings sent = numbered_range(0, 300, kBodyBytes);
  const std::string witness = path + "/log/witness";
  const std::string checkpoint = path + "/checkpoint";
  const std::string index = path + "/index/queues";
};

TEST_F(Damage, ReportAfterAPowerCutCountsOnlyWhatFollowsTheCheckpoint) {
  fill();
  EXPECT_EQ(store().recovery().replayed_bytes, 0U);
  must(store().append(q1, {"before"}));
  must(store().checkpoint());
  const uint64_t saved = stats().checkpoint_position;
  append_all(store(), q1, {"", std::string(9000, '\0'), "after"});
  const uint64_t end = stats().log_bytes;
  cut_power();
  const RecoveryReport report = store().recovery();
  EXPECT_FALSE(report.created);
  EXPECT_EQ(report.rebuild_reason, "");
  EXPECT_EQ(report.replayed_messages, 3U);
  EXPECT_EQ(report.replayed_bytes, end - saved);
  EXPECT_EQ(report.end_position, end);
  EXPECT_EQ(report.discarded_bytes, 0U);
  EXPECT_EQ(read_all(store(), q1), (Strings{"before", "", std::string(9000, '\0'), "after"}));
}

// The index would heal, so only the counts show whether it was flushed.
TEST_F(Damage, PowerCutRightAfterACheckpointNeedsNoRebuildOrRepair) {
  for (uint64_t end = 100; end <= 1000; end += 100) {
    append_all(store(), q0, numbered_range(end - 100, end));
    must(store().checkpoint());
    cut_power();
    EXPECT_EQ(read_all(store(), q0), numbered_range(0, end));
    EXPECT_EQ(store().recovery().replayed_messages, 0U);
    EXPECT_EQ(stats().index_repairs, 0U);
  }
}

TEST_F(Damage, FlipInAnyByteOfARecordFailsThatMessageAlone) {
  must(store().append(q0, {"before"}));
  const Placement victim = must(store().append(q0, {"body", "tag", "key", {"id"}, {{"n", "v"}}}));
  must(store().append(q0, {"after"}));
  reopen();
  constexpr uint64_t kRecordBytes = 52;
  for (uint64_t at = victim.position; at < victim.position + kRecordBytes; ++at) {
    flip(at);
    EXPECT_EQ(bodies(must(store().read(q0, 0))), Strings{"before"});
    EXPECT_TRUE(fails(store().read(q0, 1), Errc::corrupt, {place_of(victim.position)}));
    EXPECT_TRUE(fails(store().read_at(victim.position), Errc::corrupt, {segments().at(0)}));
    EXPECT_EQ(bodies(must(store().read(q0, 2))), Strings{"after"});
    flip(at);
  }
  flip(victim.position + kRecordBytes);  // Padding, which shows that the loop covered it all.
  EXPECT_EQ(read_all(store(), q0), (Strings{"before", "body", "after"}));
}

TEST_F(Damage, LastRecordWithAnySuffixZeroedIsCutAsATornTailAndReported) {
  must(store().append(q0, {"kept"}));
  const uint64_t end = stats().log_bytes;
  const Placement torn = must(store().append(q0, {"body", "tag", "key", {"id"}, {{"n", "v"}}}));
  cut_power();
  const auto image = disk.files(path);
  const auto [file, offset] = locate(torn.position);
  for (size_t zeros = 1; zeros <= 52; ++zeros) {
    for (const auto& [name, bytes] : image) replace(name, bytes);
    replace(file, content(file).replace(offset + 52 - zeros, zeros, zeros, '\0'));
    EXPECT_EQ(store().recovery().end_position, end);
    EXPECT_EQ(store().recovery().discarded_bytes, kBlockBytes);
    EXPECT_EQ(read_all(store(), q0), Strings{"kept"});
    kill();
  }
}

TEST_F(Damage, ShorterWriteOverACutTailLeavesNoTraceOfItAtTheNextOpen) {
  const Placement torn = must(store().append(q0, {std::string(20'000, 'x')}));
  cut_power();
  flip(torn.position + 10'000);
  Strings warnings;
  options.log = [&](LogLevel level, std::string_view text) {
    if (level == LogLevel::warning) warnings.emplace_back(text);
  };
  EXPECT_EQ(must(store().append(q0, {"new"})).offset, 0U);
  cut_power();
  ASSERT_FALSE(warnings.empty());
  EXPECT_TRUE(warnings[0].starts_with("cut 20480 bytes")) << warnings[0];
  EXPECT_EQ(store().recovery().discarded_bytes, 0U);
  EXPECT_EQ(read_all(store(), q0), Strings{"new"});
  close();
}

TEST_F(Damage, RotThatALaterGroupVouchesForIsRefusedNotCut) {
  const Placement victim = must(store().append(q0, {"victim"}));
  must(store().append(q0, {"later"}));
  cut_power();
  flip(victim.position + 33);
  expect_refused_untouched(Errc::corrupt, {place_of(victim.position)});
}

TEST_F(Damage, RotInTheLastGroupIsRefusedOnceTheStoreHasIdled) {
  const Placement victim = must(store().append(q0, {"victim"}));
  clock.advance(100ms);
  for (int i = 0; i < 100; ++i) store().step();
  cut_power();
  flip(victim.position + 33);
  expect_refused_untouched(Errc::corrupt, {place_of(victim.position)});
}

TEST_F(Damage, RotInAnOldSegmentCostsOneMessageAndStopsARebuild) {
  const uint64_t victim = fill().at(100).position;
  flip(victim + 500);
  EXPECT_TRUE(fails(store().read(q0, 100), Errc::corrupt, {"offset 100", place_of(victim)}));
  EXPECT_EQ(bodies(must(store().read(q0, 101))), numbered_range(101, 300, kBodyBytes));
  EXPECT_EQ(must(store().append(q0, {})).offset, 300U);
  close();
  must(disk.remove(checkpoint));
  expect_refused_untouched(Errc::corrupt, {place_of(victim)});
}

TEST_F(Damage, AnyMissingSegmentIsNamedWithOrWithoutACheckpoint) {
  fill();
  ASSERT_GE(segments().size(), 5U);
  for (int pass = 0; pass < 2; ++pass, must(disk.remove(checkpoint))) {
    for (const std::string& segment : segments()) {
      const std::string bytes = content(segment);
      must(disk.remove(segment));
      expect_refused_untouched(Errc::corrupt, {segment + " is missing"});
      replace(segment, bytes);
    }
  }
  EXPECT_EQ(read_all(store(), q0), sent);
}

TEST_F(Damage, NewestSegmentCutIntoItsRecordsIsRefusedButNotIfOnlyItsUnusedEndIsGone) {
  const auto [file, offset] = locate(fill().back().position);
  const std::string whole = content(file);
  replace(file, whole.substr(0, offset));
  expect_refused_untouched(Errc::corrupt, {file});
  replace(file, whole.substr(0, (whole.rfind('.') / kBlockBytes + 1) * kBlockBytes));
  must(store().append(q1, {"more"}));
  reopen();
  EXPECT_EQ(read_all(store(), q0), sent);
  EXPECT_EQ(read_all(store(), q1), Strings{"more"});
}

TEST_F(Damage, WitnessSurvivesOneBadSlotButNotTwoNorItsLoss) {
  fill();
  for (const uint64_t slot : {uint64_t{0}, uint64_t{kBlockBytes}}) {
    disk.flip_bit(witness, slot + 30);
    EXPECT_EQ(read_all(store(), q0), sent);
    kill();
    disk.flip_bit(witness, slot + 30);
  }
  disk.flip_bit(witness, 30);
  disk.flip_bit(witness, kBlockBytes + 30);
  expect_refused_untouched(Errc::corrupt, {witness, "neither slot"});
  must(disk.remove(witness));
  expect_refused_untouched(Errc::corrupt, {witness + " is missing"});
}

TEST_F(Damage, CheckpointThatIsMissingEmptyZeroedOrRottenIsRebuiltFromTheLog) {
  fill();
  must(disk.remove(checkpoint));
  expect_rebuilt("there is no checkpoint");
  replace(checkpoint, "");
  expect_rebuilt(checkpoint + " is damaged");
  replace(checkpoint, std::string(content(checkpoint).size(), '\0'));
  expect_rebuilt(checkpoint + " is damaged");
  disk.flip_bit(checkpoint, 9);  // The version, which must not pass for a newer one.
  expect_rebuilt(checkpoint + " is damaged");
}

TEST_F(Damage, IndexThatIsMissingShortOrOfAnEarlierRebuildIsRebuiltFromTheLog) {
  fill();
  const std::string earlier = content(index);
  must(disk.remove(index));
  expect_rebuilt(index + ": No such file or directory");
  replace(index, content(index).substr(0, earlier.size() - 1));
  expect_rebuilt(index + " is cut short");
  replace(index, earlier);
  expect_rebuilt(index + " is not the file that the checkpoint describes");
}

TEST_F(Damage, IndexBlockWithZeroedTagHashesHealsOnceAndSkipsNoMessage) {
  for (const std::string& body : sent) must(store().append_async(q0, {body, "tag"}));
  close();
  constexpr size_t kIndexBlockBytes = 464;
  for (size_t block = 0; block < sent.size() / 32; ++block) {
    const size_t hashes = kBlockBytes + (block * kIndexBlockBytes) + 16;
    replace(index, content(index).replace(hashes, 64, 64, '\0'));
    EXPECT_EQ(read_all(store(), q0, "tag"), sent);
    EXPECT_EQ(read_all(store(), q0, "tag"), sent);
    EXPECT_EQ(stats().index_repairs, 1U);
    close();
  }
}

TEST_F(Damage, WholeIndexZeroedIsMendedInOnePassForAllQueues) {
  append_all(store(), q0, sent);
  append_all(store(), q1, sent);
  close();
  const size_t bytes = content(index).size() - kBlockBytes;
  replace(index, content(index).replace(kBlockBytes, bytes, bytes, '\0'));
  EXPECT_EQ(read_all(store(), q1), sent);
  EXPECT_EQ(read_all(store(), q0), sent);
  EXPECT_EQ(stats().index_repairs, 1U);
}

TEST_F(Damage, PassingErrorReadingTheCheckpointFailsTheOpenAndRebuildsNothing) {
  fill();
  disk.fail(SimDisk::Call::read, "checkpoint");
  EXPECT_TRUE(fails(try_open(), Errc::io, {checkpoint}));
  EXPECT_EQ(store().recovery().rebuild_reason, "");
  EXPECT_EQ(read_all(store(), q0), sent);
}

TEST_F(Damage, LogRestoredFromAnOlderCopyIsRefusedUnderANewerCheckpoint) {
  must(store().append(q0, {"old"}));
  close();
  const auto copy = disk.files(path + "/log");
  must(store().append(q0, {"new"}));
  close();
  for (const auto& [name, bytes] : copy) replace(name, bytes);
  expect_refused_untouched(Errc::corrupt, {"delete the file \"checkpoint\""});
  must(disk.remove(checkpoint));
  EXPECT_EQ(read_all(store(), q0), Strings{"old"});
}

// A file starts with an 8-byte magic, a version, a payload's size, the store's id, the payload and
// a checksum of all that.
std::string with_next_version(std::string file) {
  uint32_t payload_bytes = 0;
  std::memcpy(&payload_bytes, &file[12], sizeof payload_bytes);
  ++file[8];
  const uint64_t checksum = XXH3_64bits(file.data(), 24 + payload_bytes);
  std::memcpy(&file[24 + payload_bytes], &checksum, sizeof checksum);
  return file;
}

TEST_F(Damage, NewerFormatVersionInAnyKindOfFileIsRefused) {
  fill();
  for (const std::string& file : {witness, checkpoint, index, segments().back()}) {
    const std::string bytes = content(file);
    replace(file, with_next_version(bytes));
    expect_refused_untouched(Errc::unsupported, {file, "format version 2", "up to version 1"});
    replace(file, bytes);
  }
}

}  // namespace
}  // namespace spool::test
