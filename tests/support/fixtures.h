// Stores to test on, and short ways to fill and check them.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "spool/store.h"
#include "spool/testing.h"
#include "support/sim_disk.h"

namespace spool::test {

using Strings = std::vector<std::string>;
using Parts = std::initializer_list<std::string_view>;

// Passes if there is an error with this code whose message has all of the parts.
::testing::AssertionResult is_error(const Error* error, Errc code, Parts parts);

template <class T>
::testing::AssertionResult fails(const Result<T>& result, Errc code, Parts parts = {}) {
  return is_error(result ? nullptr : &result.error(), code, parts);
}

// The bodies "0", "1" and so on, from `begin` up to `end`, padded with dots to `bytes`.
std::string numbered(uint64_t number, size_t bytes = 0);
Strings numbered_range(uint64_t begin, uint64_t end, size_t bytes = 0);

Strings bodies(const Page& page);
Strings read_all(const Store& store, const Queue& queue, std::string_view tags = "*");

// Pipelines the appends, and waits for them all.
std::vector<Placement> append_all(Store& store, const Queue& queue, const Strings& bodies);

// A store with small buffers and segments, a manual clock, and the topic "t" of two queues.
class StoreFixture : public ::testing::Test {
 protected:
  static constexpr uint64_t kSegmentBytes = uint64_t{64} << 10;

  Result<Store> try_open() const { return Store::open(path, options); }

  // Opens the store, and the first time creates the topic.
  Store& store();
  void close();
  void reopen();
  void drop() { store_.reset(); }
  Stats stats() { return must(store().stats()); }

  // The log's files in order, and which of them holds a position at what offset.
  Strings segments() const;
  std::pair<std::string, uint64_t> locate(uint64_t position) const;

  void TearDown() override { drop(); }

  const Queue q0{"t", 0};
  const Queue q1{"t", 1};
  testing::ManualClock clock;
  std::string path;
  Options options{.memory_budget = size_t{256} << 10,
                  .segment_bytes = kSegmentBytes,
                  .disk = &system_disk(),
                  .clock = &clock};

 private:
  std::optional<Store> store_;
  bool has_topic_ = false;
};

// On the simulated disk and without threads: nothing is written until a call waits or steps.
class OnSimDisk : public StoreFixture {
 protected:
  OnSimDisk();
  void kill();
  void cut_power();

  SimDisk disk;
};

// In a temporary directory, with threads.
class OnRealDisk : public StoreFixture {
 protected:
  OnRealDisk() { path = temp.path() + "/store"; }

  testing::TempDir temp;
};

struct BackEnd {
  const char* name;
  IoMode io;
  bool direct;
};

// The same, once for each way of writing. Where the kernel refuses one, its fallback stands in.
class OnEachBackEnd : public OnRealDisk, public ::testing::WithParamInterface<BackEnd> {
 protected:
  OnEachBackEnd();
};

}  // namespace spool::test
