// Bad input gets an error that names the cause and the limit, and stores nothing.
#include <filesystem>
#include <fstream>

#include "support/fixtures.h"

namespace spool::test {
namespace {

class BadInput : public OnSimDisk {
 protected:
  BadInput() {
    options.memory_budget = size_t{1} << 20;
    options.segment_bytes = uint64_t{256} << 10;
    options.max_body_bytes = 1000;
    store();
    files_ = disk.files(path + "/log");
    batches_ = stats().batches;
  }

  void TearDown() override {
    EXPECT_EQ(stats().batches, batches_);
    EXPECT_EQ(stats().unflushed_bytes, 0U);
    EXPECT_TRUE(disk.files(path + "/log") == files_);
    OnSimDisk::TearDown();
  }

  void expect_refused(const Message& message, Errc code, Parts parts) {
    Batch batch;
    batch.append(q0, {"good"});
    batch.append(q0, message);
    EXPECT_TRUE(fails(store().check(message), code, parts));
    EXPECT_TRUE(fails(store().append(q0, message), code, parts));
    EXPECT_TRUE(fails(store().append_async(q0, message), code, parts));
    EXPECT_TRUE(fails(store().commit(batch), code, parts));
  }

  Result<Receipt> commit(const std::function<void(Batch&)>& fill) {
    Batch batch;
    fill(batch);
    return store().commit(batch);
  }

  const std::string long_name = std::string(256, 'n');
  const std::string long_key = std::string(1025, 'k');

 private:
  std::map<std::string, std::string> files_;
  uint64_t batches_ = 0;
};

TEST_F(BadInput, MessageFieldOneByteOverItsLimit) {
  expect_refused({std::string(1001, 'b')}, Errc::too_large, {"body", "1001", "1000"});
  expect_refused({.tag = long_name}, Errc::too_large, {"tag", "256", "255"});
  expect_refused({.key = long_key}, Errc::too_large, {"key", "1025", "1024"});
  expect_refused({.lookup_keys = {long_key}}, Errc::too_large, {"lookup key", "1025", "1024"});
  expect_refused({.properties = {{long_name, ""}}}, Errc::too_large, {"property name", "255"});
  expect_refused({.properties = {{"p", std::string(65531, 'v')}}}, Errc::too_large,
                 {"properties", "65537", "65536"});
}

TEST_F(BadInput, MalformedMessageField) {
  for (const char* tag : {"*", "a|b", " a", "a "}) {
    expect_refused({.tag = tag}, Errc::invalid_argument, {"no filter could select", tag});
  }
  expect_refused({.tag = "\xFF"}, Errc::invalid_argument, {"tag", "UTF-8"});
  expect_refused({.key = "ab\xC3"}, Errc::invalid_argument, {"key", "UTF-8", "byte 3"});
  expect_refused({.lookup_keys = {""}}, Errc::invalid_argument, {"lookup key", "empty"});
  expect_refused({.properties = {{"", "v"}}}, Errc::invalid_argument, {"property name", "empty"});
  expect_refused({.properties = {{"p", "\xC0\x80"}}}, Errc::invalid_argument, {"value", "UTF-8"});
  expect_refused({.properties = {{"p", "1"}, {"q", ""}, {"p", "2"}}}, Errc::invalid_argument,
                 {"\"p\"", "twice"});
}

TEST_F(BadInput, BatchOverItsLimit) {
  Batch batch;
  const size_t limit = store().limits().max_batch_bytes;
  while (batch.bytes() <= limit) batch.append(q0, {numbered(0, 1000)});
  EXPECT_TRUE(fails(store().commit(batch), Errc::too_large,
                    {"batch", std::to_string(batch.bytes()), std::to_string(limit)}));
}

TEST_F(BadInput, EmptyLongOrMalformedName) {
  EXPECT_TRUE(fails(store().create_topic(""), Errc::invalid_argument, {"topic name", "empty"}));
  EXPECT_TRUE(fails(store().create_topic(long_name), Errc::too_large, {"topic name", "255"}));
  EXPECT_TRUE(fails(store().create_topic("\xED\xA0\x80"), Errc::invalid_argument, {"UTF-8"}));
  EXPECT_TRUE(fails(store().append({long_name, 0}, {}), Errc::too_large, {"topic name", "255"}));
  EXPECT_TRUE(fails(store().open_cursor({"", q0}), Errc::invalid_argument, {"cursor name"}));
  EXPECT_TRUE(fails(store().open_cursor({long_name, q0}), Errc::too_large, {"cursor name", "255"}));
  EXPECT_TRUE(
      fails(commit([](Batch& b) { b.identify("", 1); }), Errc::invalid_argument, {"client name"}));
}

TEST_F(BadInput, ImpossibleTopicChange) {
  EXPECT_TRUE(fails(store().create_topic("u", {0}), Errc::invalid_argument, {"1048576", "not 0"}));
  EXPECT_TRUE(fails(store().grow_topic("t", kMaxQueues + 1), Errc::too_large, {"1048576"}));
  EXPECT_TRUE(fails(store().grow_topic("t", 1), Errc::invalid_argument, {"2 queues", "shrink"}));
  const auto recreate = [](Batch& batch) {
    batch.delete_topic("t");
    batch.create_topic("t");
  };
  EXPECT_TRUE(fails(commit(recreate), Errc::invalid_argument, {"after deleting"}));
}

TEST_F(BadInput, UnknownTopicOrQueue) {
  const auto expect_not_found = [&](const Queue& queue, Parts parts) {
    const QueueOffset wanted{queue, 0};
    EXPECT_TRUE(fails(store().append(queue, {}), Errc::not_found, parts));
    EXPECT_TRUE(fails(commit([&](Batch& b) { b.append(queue, {}); }), Errc::not_found, parts));
    EXPECT_TRUE(fails(store().read(queue, 0), Errc::not_found, parts));
    EXPECT_TRUE(fails(store().seek(queue, {}), Errc::not_found, parts));
    EXPECT_TRUE(fails(store().wait({&wanted, 1}, kForever), Errc::not_found, parts));
    EXPECT_TRUE(fails(store().open_cursor({"c", queue}), Errc::not_found, parts));
  };
  expect_not_found({"nope", 0}, {"no topic \"nope\""});
  expect_not_found({"t", 2}, {"no queue 2", "0 to 1"});
  expect_not_found({"t", 1U << 24}, {"no queue 16777216"});  // Queue 0, if cut to a record's field.
  EXPECT_TRUE(fails(store().grow_topic("nope", 9), Errc::not_found, {"nope"}));
  EXPECT_TRUE(fails(store().delete_topic("nope"), Errc::not_found, {"nope"}));
}

TEST_F(BadInput, OffsetOrPositionOutOfRange) {
  const QueueOffset ahead{q0, 1};
  const std::string log_end = std::to_string(stats().log_bytes);
  EXPECT_TRUE(fails(store().read(q0, 1), Errc::out_of_range, {"offset 1", "at 0"}));
  EXPECT_TRUE(fails(store().wait({&ahead, 1}, kForever), Errc::out_of_range, {"offset 1"}));
  EXPECT_TRUE(fails(store().read_at(UINT64_MAX), Errc::out_of_range, {log_end}));
  EXPECT_TRUE(fails(store().read(q0, 0, {.max_messages = 0}), Errc::invalid_argument));
}

TEST_F(BadInput, MalformedTagExpression) {
  const auto read = [&](std::string_view tags) { return store().read(q0, 0, {.tags = tags}); };
  EXPECT_TRUE(fails(read("|| a"), Errc::invalid_argument, {"column 1", "each side"}));
  EXPECT_TRUE(fails(read("a ||"), Errc::invalid_argument, {"column 5", "each side"}));
  EXPECT_TRUE(fails(read("a | b"), Errc::invalid_argument, {"column 3", "not \"|\""}));
  EXPECT_TRUE(fails(read("a || *"), Errc::invalid_argument, {"column 6", "alone"}));
  EXPECT_TRUE(fails(read(long_name), Errc::invalid_argument, {"255"}));
  std::string many = "a";
  for (int i = 0; i < 1024; ++i) many += "||a";
  EXPECT_TRUE(fails(read(many), Errc::too_large, {"1024"}));
}

TEST_F(BadInput, TableKeyOrValueOverItsLimit) {
  EXPECT_TRUE(
      fails(commit([&](Batch& b) { b.put(long_key, ""); }), Errc::too_large, {"key", "1024"}));
  EXPECT_TRUE(fails(commit([](Batch& b) { b.put("k", std::string(65537, 'v')); }), Errc::too_large,
                    {"value", "65537", "65536"}));
}

using Limit = OnSimDisk;

TEST_F(Limit, MessageWithEveryFieldAtItsDefaultLimitIsStoredAndOneByteMoreIsNot) {
  options.memory_budget = Options().memory_budget;
  options.segment_bytes = uint64_t{8} << 20;
  const std::string body((size_t{4} << 20) + 1, 'b');
  const std::string name(kMaxNameBytes, 'n');
  const std::string key(kMaxKeyBytes, 'k');
  const std::string value(kMaxPropertiesBytes - 6, 'v');
  must(store().create_topic(name));
  EXPECT_TRUE(fails(store().append(q0, {body}), Errc::too_large, {"4194305", "4194304"}));
  must(store().append({name, 0}, {body.substr(1), name, key, {}, {{"p", value}}}));
  options.memory_budget = size_t{64} << 10;  // What is stored can be read under any budget.
  reopen();
  const Page page = must(store().read({name, 0}, 0, {.tags = name}));
  ASSERT_EQ(page.size(), 1U);
  EXPECT_TRUE(page[0].body() == body.substr(1) && page[0].key() == key);
  EXPECT_TRUE(page[0].property("p") == value);
}

TEST_F(Limit, FullTableRefusesToGrowUntilAnEntryIsErased) {
  options.segment_bytes = uint64_t{4} << 20;
  const auto put = [&](uint64_t number, const char* erased) {
    Batch batch;
    batch.put(numbered(number, 8), std::string(kMaxValueBytes - 8 - 64, 'v'));
    batch.erase(erased);
    return store().commit(batch);
  };
  for (uint64_t i = 0; i < kMaxTableBytes / kMaxValueBytes; ++i) must(put(i, "absent"));
  EXPECT_EQ(stats().table_bytes, kMaxTableBytes);
  EXPECT_TRUE(fails(put(999, "absent"), Errc::too_large, {"table", "33554432"}));
  must(put(999, "0......."));
  kill();  // Spares the test a large checkpoint.
}

using Opening = OnRealDisk;

TEST_F(Opening, BadOptionsAreRefusedBeforeAnythingIsCreated) {
  const auto open = [&](const Options& given) { return Store::open(path, given); };
  EXPECT_TRUE(fails(open({.create = false}), Errc::not_found, {path}));
  EXPECT_TRUE(fails(open({.memory_budget = 65535}), Errc::invalid_argument, {"budget", "65536"}));
  for (const uint64_t bytes : {uint64_t{12288}, uint64_t{20000}, uint64_t{2} << 30}) {
    EXPECT_TRUE(fails(open({.segment_bytes = bytes}), Errc::invalid_argument, {"4096", "16384"}));
  }
  EXPECT_TRUE(fails(open({.segment_bytes = 16384, .max_body_bytes = 16384}), Errc::invalid_argument,
                    {"segment", "at most 6104"}));
  EXPECT_TRUE(fails(Store::open(""), Errc::invalid_argument, {"empty"}));
  EXPECT_TRUE(std::filesystem::is_empty(temp.path()));
}

TEST_F(Opening, DirectoryThatHoldsSomethingElseIsRefusedAndLeftAlone) {
  std::filesystem::create_directories(path + "/log");
  std::ofstream(path + "/log/app.txt") << "mine";
  EXPECT_TRUE(fails(try_open(), Errc::not_a_store, {path, "log/app.txt"}));
  EXPECT_TRUE(fails(Store::open(temp.path()), Errc::not_a_store, {"\"store\""}));
  EXPECT_TRUE(fails(Store::open(path + "/log/app.txt"), Errc::not_a_store, {"app.txt"}));
  EXPECT_EQ(std::distance(std::filesystem::recursive_directory_iterator(temp.path()), {}), 3);
}

TEST_F(Opening, MissingParentsAreCreatedAndTheSegmentSizeIsRemembered) {
  path += "/a/b/";
  EXPECT_TRUE(store().recovery().created);
  options.segment_bytes.reset();
  options.create = false;
  reopen();
  EXPECT_FALSE(store().recovery().created);
  EXPECT_EQ(stats().segment_bytes, kSegmentBytes);
}

TEST_F(OnSimDisk, NetworkFileSystemIsRefusedUnlessAllowed) {
  disk.mount_as("NFS");
  EXPECT_TRUE(fails(try_open(), Errc::unsupported, {path, "NFS"}));
  options.allow_network_disk = true;
  EXPECT_EQ(must(store().append(q0, {})).offset, 0U);
}

TEST_F(OnSimDisk, ClosedStoreRefusesEveryCallAndClosesAgainWithoutError) {
  must(store().close());
  must(store().close());
  EXPECT_TRUE(fails(store().append(q0, {}), Errc::closed));
  EXPECT_TRUE(fails(store().commit(Batch()), Errc::closed));
  EXPECT_TRUE(fails(store().read(q0, 0), Errc::closed));
  EXPECT_TRUE(fails(store().create_topic("t"), Errc::closed));
  EXPECT_TRUE(fails(store().get("k"), Errc::closed));
  EXPECT_TRUE(fails(store().checkpoint(), Errc::closed));
  EXPECT_TRUE(fails(store().stats(), Errc::closed));
  EXPECT_FALSE(store().step());
}

}  // namespace
}  // namespace spool::test
