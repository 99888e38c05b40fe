// Random work on a simulated disk, ended by random faults. After each reopen the store must hold
// what some prefix of the accepted batches makes, and that prefix must include all that was ever
// acknowledged or shown to a reader.
//
// SPOOL_SEED sets the first seed and SPOOL_SEEDS how many to run.
#include <gtest/gtest.h>

#include <deque>
#include <stdexcept>

#include "spool/testing.h"
#include "store/model.h"
#include "support/seeds.h"
#include "support/sim_disk.h"

namespace spool::test {
namespace {

using Fault = SimDisk::Fault;
using std::chrono::milliseconds;

constexpr int kCrashesPerSeed = 20;
constexpr const char* kHome = "/data/store";

// Throws, since nothing that follows a broken promise is worth checking.
void check(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

// One store, from its creation through many crashes.
class Trial {
 public:
  explicit Trial(uint64_t seed) : dice_(seed), disk_(dice_.next()) {}

  void run() {
    while (crashes_ < kCrashesPerSeed) {
      if (dice_.one_in(10)) delete_derived_files();
      if (dice_.one_in(4)) open_into_a_fault();
      if (!store_) open();
      history_ = {history_[match(must(describe(*store_)))]};
      promised_ = 0;
      // Stopping at once tests that what an open shows is durable.
      if (!dice_.one_in(5)) work();
      stop();
    }
    open();
    match(must(describe(*store_)));
  }

 private:
  struct Pending {
    Ticket ticket;
    size_t state;
    std::vector<uint64_t> offsets;
    bool duplicate;
  };

  Options options() {
    return {.memory_budget = dice_.pick<size_t>({64, 96, 256, 1024}) << 10,
            .segment_bytes = dice_.pick<uint64_t>({16, 32, 64, 256}) << 10,
            .direct_io = dice_.one_in(2),
            .disk = &disk_,
            .clock = &clock_,
            .threads = false};
  }

  Fault any_fault() {
    return dice_.pick({Fault::io_error, Fault::kill, Fault::power_cut, Fault::power_cut});
  }

  void open() {
    disk_.set_free_bytes(created_ && dice_.one_in(10) ? 0 : SimDisk::kUnlimited);
    failures_before_ = disk_.failures();
    store_ = must(Store::open(kHome, options()));
    created_ = true;
  }

  void open_into_a_fault() {
    do {
      failures_before_ = disk_.failures();
      disk_.schedule(any_fault(), 1 + dice_.below(70));
      auto opened = Store::open(kHome, options());
      disk_.disarm();
      if (!opened) {
        excuse(opened.error());
      } else if (!disk_.down()) {
        store_ = std::move(*opened);
        return;
      }
      restart();
    } while (dice_.one_in(2));
  }

  void restart() {
    store_.reset();
    pending_.clear();
    crashes_ += disk_.down() ? 1 : 0;
    disk_.disarm();
    disk_.restart();
    disk_.set_free_bytes(SimDisk::kUnlimited);
  }

  void delete_derived_files() {
    for (const std::string& name : disk_.list(kHome).value_or(std::vector<std::string>())) {
      if (name != "log") must(disk_.remove(std::string(kHome) + "/" + name));
    }
  }

  // An error needs a fault to blame, and no fault here damages what was flushed.
  void excuse(const Error& error) {
    const bool expected = error.code == Errc::io || error.code == Errc::no_space ||
                          error.code == Errc::outcome_unknown || error.code == Errc::needs_reopen;
    check(expected && disk_.failures() > failures_before_,
          "unprovoked " + std::string(to_string(error.code)) + ": " + error.message);
  }

  size_t match(const std::string& seen) {
    for (size_t state = promised_; state < history_.size(); ++state) {
      if (describe(history_[state]) == seen) return state;
    }
    throw std::logic_error("after crash " + std::to_string(crashes_) + " the store holds\n" + seen +
                           "but it had promised\n" + describe(history_[promised_]) +
                           "and had accepted\n" + describe(history_.back()));
  }

  void work() {
    if (!dice_.one_in(4)) disk_.schedule(any_fault(), 1 + dice_.below(150));
    if (dice_.one_in(8)) disk_.set_free_bytes(dice_.below(100'000));
    if (dice_.one_in(12)) {
      // Enough small commits in a row to have the writer fill the segment ahead with zeros.
      disk_.schedule(any_fault(), 70 + dice_.below(150));
      for (int i = 0; i < 50 && !disk_.down(); ++i) {
        commit(i < 36 || dice_.one_in(2), 100);
        store_->step();
      }
    }
    const uint64_t blocking_percent = dice_.pick<uint64_t>({0, 10, 70});
    for (uint64_t left = dice_.below(50); left > 0 && !disk_.down(); --left) {
      if (dice_.one_in(3)) {
        other_call();
      } else {
        commit(dice_.below(100) < blocking_percent,
               std::min<size_t>(store_->limits().max_body_bytes, 30'000));
      }
      collect();
    }
  }

  void other_call() {
    const uint64_t kind = dice_.below(20);
    if (kind == 0) {
      if (const auto saved = store_->checkpoint(); !saved) excuse(saved.error());
    } else if (kind == 1) {
      const auto seen = describe(*store_);
      if (!seen) return excuse(seen.error());
      promised_ = match(*seen);
    } else if (kind == 2) {
      clock_.set(clock_.now() - milliseconds(dice_.below(5000)));
    } else if (kind < 6) {
      clock_.advance(milliseconds(dice_.below(300)));
    } else if (kind == 6) {
      disk_.set_free_bytes(SimDisk::kUnlimited);
    } else {
      for (uint64_t left = 1 + dice_.below(8); left > 0; --left) store_->step();
    }
  }

  void commit(bool blocking, size_t max_body_bytes) {
    Proposal proposal = propose(dice_, history_.back(), clock_.now(), max_body_bytes);
    const auto accept = [&] {
      check(!proposal.conflicts, "a batch was accepted against its precondition");
      if (!proposal.duplicate) history_.push_back(std::move(proposal.after));
    };
    const auto refused = [&](const Error& error) {
      if (error.code != Errc::conflict || !proposal.conflicts) excuse(error);
    };
    if (blocking) {
      const auto receipt = store_->commit(proposal.batch);
      if (!receipt && receipt.error().code != Errc::outcome_unknown)
        return refused(receipt.error());
      accept();
      return settle(receipt, history_.size() - 1, proposal.offsets, proposal.duplicate);
    }
    const WhenFull full = dice_.pick({WhenFull::wait, WhenFull::fail});
    auto ticket = store_->commit_async(proposal.batch, full);
    if (ticket) {
      accept();
      pending_.push_back({*ticket, history_.size() - 1, proposal.offsets, proposal.duplicate});
    } else if (ticket.error().code != Errc::back_pressure || full != WhenFull::fail) {
      refused(ticket.error());
    }
  }

  void collect() {
    for (; !pending_.empty() && pending_.front().ticket.ready(); pending_.pop_front()) {
      const Pending& first = pending_.front();
      settle(first.ticket.wait(), first.state, first.offsets, first.duplicate);
    }
  }

  void settle(const Result<Receipt>& receipt, size_t state, const std::vector<uint64_t>& offsets,
              bool duplicate) {
    if (!receipt) return excuse(receipt.error());
    std::vector<uint64_t> given;
    for (const Placement& placement : receipt->messages) given.push_back(placement.offset);
    check(given == offsets && receipt->duplicate == duplicate, "a receipt is wrong");
    // A repeat vouches only for its original, which has a receipt of its own.
    if (!duplicate) promised_ = std::max(promised_, state);
  }

  void stop() {
    if (!disk_.down() && (dice_.one_in(8) || (must(store_->stats()).failure && dice_.one_in(2)))) {
      const auto closed = store_->close();
      collect();
      check(pending_.empty(), "a ticket is not ready after the close");
      if (closed) promised_ = history_.size() - 1;
      if (!closed) excuse(closed.error());
      if (!disk_.down() && dice_.one_in(2)) disk_.cut_power();
    } else if (!disk_.down()) {
      dice_.one_in(3) ? disk_.kill() : disk_.cut_power();
    }
    restart();
  }

  Dice dice_;
  SimDisk disk_;
  testing::ManualClock clock_;
  std::optional<Store> store_;
  std::deque<Pending> pending_;

  std::vector<Model> history_{1};  // As opened, and after each batch accepted since.
  size_t promised_ = 0;            // The earliest of those that a reopen may show.
  uint64_t failures_before_ = 0;
  int crashes_ = 0;
  bool created_ = false;
};

TEST(Crash, RandomWorkEndedByRandomFaultsKeepsEveryPromise) { run_seeds<Trial>(100); }

}  // namespace
}  // namespace spool::test
