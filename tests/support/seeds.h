#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <string>

namespace spool::test {

// Runs `Trial(seed).run()` for SPOOL_SEEDS seeds, by default `count`, from SPOOL_SEED or 1.
template <class Trial>
void run_seeds(uint64_t count) {
  const auto setting = [](const char* name, uint64_t otherwise) -> uint64_t {
    const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): one thread.
    return text == nullptr ? otherwise : std::stoull(text);
  };
  const uint64_t first = setting("SPOOL_SEED", 1);
  count = setting("SPOOL_SEEDS", count);
  for (uint64_t seed = first; seed - first < count; ++seed) {
    try {
      Trial(seed).run();
    } catch (const std::exception& broken) {
      FAIL() << "SPOOL_SEED=" << seed << " SPOOL_SEEDS=1 replays this: " << broken.what();
    }
  }
}

}  // namespace spool::test
