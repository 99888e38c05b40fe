// The store and the real kernel: locks, forks, signals, limits, and calls that are refused.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <filesystem>

#include "support/fixtures.h"

namespace spool::test {
namespace {

using testing::TempDir;

Options small() {
  return {.memory_budget = size_t{256} << 10, .segment_bytes = uint64_t{64} << 10};
}

// Runs `test` in a process of its own, for changes that cannot be undone. That is a new run of this
// program and no mere fork, so it may start threads under ThreadSanitizer.
void in_new_process(const std::function<void()>& test) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    test();
    const auto& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    _exit(result.Failed() ? 1 : 0);
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

// Makes a system call fail in this process: always, or if its second argument is `command`.
void refuse(uint32_t call, uint32_t error, std::optional<uint32_t> command = {}) {
  constexpr uint16_t kLoad = BPF_LD | BPF_W | BPF_ABS;
  constexpr uint16_t kIfEqual = BPF_JMP | BPF_JEQ | BPF_K;
  std::array<sock_filter, 6> steps{{
      {kLoad, 0, 0, offsetof(seccomp_data, nr)},
      {kIfEqual, 0, 3, call},
      {kLoad, 0, 0, offsetof(seccomp_data, args) + sizeof(uint64_t)},
      {kIfEqual, 0, static_cast<uint8_t>(command ? 1 : 0), command.value_or(0)},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | error},
      {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
  }};
  const sock_fprog program{steps.size(), steps.data()};
  ASSERT_EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
  ASSERT_EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

template <class Resource>
void limit(Resource resource, rlim_t most) {
  const rlimit both{most, most};
  ASSERT_EQ(setrlimit(resource, &both), 0);
}

// Fills several segments and reads them after a reopen.
Stats round_trip(const std::string& path) {
  const Strings sent = numbered_range(0, 200, 1000);
  Store store = must(Store::open(path, small()));
  const Queue queue = must(store.create_topic("t")).queue(0);
  append_all(store, queue, sent);
  must(store.close());
  store = must(Store::open(path, small()));
  EXPECT_EQ(read_all(store, queue), sent);
  return must(store.stats());
}

void expect_fallback_from_uring(uint32_t error, const std::string& reason) {
  refuse(SYS_io_uring_setup, error);
  const TempDir temp;
  EXPECT_TRUE(fails(Store::open(temp.path(), {.io = IoMode::uring}), Errc::unsupported, {reason}));
  const Stats stats = round_trip(temp.path());
  EXPECT_EQ(stats.io, "pwrite");
  EXPECT_NE(stats.io_fallback.find(reason), std::string::npos) << stats.io_fallback;
}

TEST(Kernel, UringForbiddenBySeccompFallsBackToPwriteAndSaysWhy) {
  in_new_process([] { expect_fallback_from_uring(EPERM, "seccomp"); });
}

TEST(Kernel, UringNotBuiltInFallsBackToPwriteAndSaysWhy) {
  in_new_process([] { expect_fallback_from_uring(ENOSYS, "not implemented"); });
}

TEST(Kernel, UringThatTakesNoSubmissionsStillCommits) {
  in_new_process([] {
    refuse(SYS_io_uring_enter, EPERM);
    EXPECT_EQ(round_trip(TempDir().path()).messages, 200U);
  });
}

TEST(Kernel, DirectIoRefusedFallsBackToBufferedWrites) {
  in_new_process([] {
    refuse(SYS_fcntl, EINVAL, F_SETFL);
    EXPECT_FALSE(round_trip(TempDir().path()).direct_io);
  });
}

TEST(Kernel, FiftyStoresWorkWith64KiBOfLockableMemory) {
  in_new_process([] {
    limit(RLIMIT_MEMLOCK, 64 << 10);
    const TempDir temp;
    std::vector<Store> stores;
    for (uint64_t i = 0; i < 50; ++i) {
      Store& store =
          stores.emplace_back(must(Store::open(temp.path() + "/" + numbered(i), small())));
      const Queue queue = must(store.create_topic("t")).queue(0);
      append_all(store, queue, {numbered(i)});
      EXPECT_EQ(read_all(store, queue), Strings{numbered(i)});
    }
  });
}

TEST(Kernel, HundredThousandQueuesWorkWith64FileDescriptors) {
  in_new_process([] {
    constexpr uint32_t kQueues = 100'000;
    limit(RLIMIT_NOFILE, 64);
    const TempDir temp;
    const Options options{.segment_bytes = uint64_t{8} << 20};
    Batch batch;
    batch.create_topic("t", kQueues);
    for (uint32_t index = 0; index < kQueues; ++index)
      batch.append({"t", index}, {numbered(index)});
    must(must(Store::open(temp.path(), options)).commit(batch));
    const Store store = must(Store::open(temp.path(), options));
    EXPECT_EQ(store.recovery().replayed_messages, 0U);
    EXPECT_EQ(must(store.stats()).messages, kQueues);
    for (uint32_t index = 0; index < kQueues; index += 9) {
      ASSERT_EQ(read_all(store, {"t", index}), Strings{numbered(index)});
    }
  });
}

TEST_P(OnEachBackEnd, StatsNameTheWayOfWritingThatIsInUse) {
  const bool uring =
      GetParam().io != IoMode::pwrite && system_disk().make_queue(Disk::Queue::uring).has_value();
  EXPECT_EQ(stats().io, uring ? "io_uring" : "pwrite");
  const auto segment = must(system_disk().open(segments().at(0), Disk::Open::direct));
  EXPECT_EQ(stats().direct_io, GetParam().direct && segment->direct());
}

TEST_P(OnEachBackEnd, SegmentShortenedUnderItsMappingGivesAnErrorAndNoSignal) {
  const Strings sent = numbered_range(0, 300, 1000);
  append_all(store(), q0, sent);
  reopen();
  EXPECT_EQ(read_all(store(), q0), sent);
  std::filesystem::resize_file(segments().at(0), kBlockBytes);
  EXPECT_TRUE(fails(store().read(q0, 0), Errc::corrupt, {segments().at(0), "cut short"}));
  EXPECT_EQ(bodies(must(store().read(q0, 100))), numbered_range(100, 300, 1000));
}

int status_of(pid_t child, int flags = 0) {
  int status = -1;
  EXPECT_EQ(waitpid(child, &status, flags), child);
  return status;
}

TEST_P(OnEachBackEnd, ForkedChildIsRefusedAndItsDestructorsLeaveTheParentUnharmed) {
  must(store().append(q0, {"before"}));
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const bool refused = fails(store().append(q0, {"child"}), Errc::closed, {"forked"}) &&
                         fails(store().read(q0, 0), Errc::closed) &&
                         fails(store().close(), Errc::closed);
    drop();
    // Not an exit, at which ThreadSanitizer would take the parent's threads for leaks.
    (void)raise(refused ? SIGKILL : SIGTERM);
  }
  EXPECT_EQ(status_of(child), SIGKILL);
  EXPECT_TRUE(fails(try_open(), Errc::locked));
  append_all(store(), q0, {"after"});
  reopen();
  EXPECT_EQ(read_all(store(), q0), (Strings{"before", "after"}));
}

TEST_F(OnRealDisk, ForkedChildThatOutlivesAKilledOwnerDoesNotKeepTheLock) {
  std::array<int, 2> started{};
  std::array<int, 2> done{};
  ASSERT_EQ(pipe(started.data()) + pipe(done.data()), 0);
  char byte = 0;
  const pid_t owner = fork();
  if (owner == 0) {
    options.threads = false;
    must(store().append(q0, {"kept"}));
    if (fork() == 0) {
      ::close(done[1]);
      if (write(started[1], &byte, 1) == 1) (void)!::read(done[0], &byte, 1);
    }
    (void)raise(SIGKILL);
  }
  ::close(started[1]);
  ASSERT_EQ(::read(started[0], &byte, 1), 1);
  EXPECT_EQ(status_of(owner), SIGKILL);
  EXPECT_EQ(read_all(must(try_open()), q0), Strings{"kept"});
  for (const int end : {started[0], done[0], done[1]}) ::close(end);
}

TEST_F(OnRealDisk, LimitsThatANewStoreCannotHoldAreRefusedBeforeAnythingIsCreated) {
  options = {.memory_budget = size_t{1} << 30, .max_body_bytes = size_t{100} << 20};
  EXPECT_TRUE(fails(try_open(), Errc::invalid_argument, {"one segment (67108864 bytes)"}));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(OnRealDisk, SecondOpenInOneProcessIsRefusedUntilTheFirstCloses) {
  store();
  EXPECT_TRUE(fails(try_open(), Errc::locked, {path, "in use"}));
  EXPECT_TRUE(fails(Store::open(path + "/../store/."), Errc::locked));
  must(store().append(q0, {"still mine"}));
  must(store().close());
  EXPECT_EQ(read_all(must(try_open()), q0), Strings{"still mine"});
}

TEST_F(OnRealDisk, StoppedOwnerKeepsTheLockAndAKilledOneLosesIt) {
  options.threads = false;  // ThreadSanitizer allows a forked child none.
  const pid_t owner = fork();
  ASSERT_GE(owner, 0);
  if (owner == 0) {
    try {
      if (store().append(q0, {"from the owner"})) (void)raise(SIGSTOP);
    } catch (const Exception& error) {
      std::cerr << error.what();
    }
    _exit(1);
  }
  ASSERT_TRUE(WIFSTOPPED(status_of(owner, WUNTRACED)));
  EXPECT_TRUE(fails(try_open(), Errc::locked));
  ASSERT_EQ(::kill(owner, SIGKILL), 0);
  EXPECT_EQ(status_of(owner), SIGKILL);
  EXPECT_EQ(read_all(store(), q0), Strings{"from the owner"});
}

}  // namespace
}  // namespace spool::test
