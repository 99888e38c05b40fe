#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "io/process.h"
#include "log/writer.h"
#include "spool/store.h"
#include "store/checkpointer.h"
#include "store/completions.h"
#include "store/home.h"
#include "store/ledger.h"
#include "store/reads.h"
#include "store/releaser.h"
#include "store/resolver.h"
#include "store/sequencer.h"
#include "store/sizing.h"

namespace spool::store {

// Owns a store's parts, and starts and stops them in order.
//
//   batch -> [Resolver] -> Sequencer -> log::Intake -> log::Writer -> Ledger -> Completions
//
// Reads, the Checkpointer and the Releaser work from the Ledger.
class Core : public std::enable_shared_from_this<Core> {
 public:
  using Watcher = std::function<void(std::span<const std::string>)>;

  static Result<std::shared_ptr<Core>> open(const std::string& directory, Options options);
  Core(Options options, const MemoryPlan& memory, Home home, uint64_t store_id);

  Result<void> close();

  // Fails if the store is closed, or belongs to another process.
  Result<void> usable() const;
  bool in_forked_child() const { return stamp_.forked(); }
  static Error forked();

  Result<Ticket> submit(const Submission& batch, Sequencer::Caller caller);

  void watch(Watcher watcher);
  bool step();

  // Without threads: moves the writer along, a little or until nothing is left to write.
  void help() { writer_->help(); }
  void help_before_waiting();

  const Ledger& ledger() const { return ledger_; }
  Reads& reads() { return reads_; }
  Releaser& releaser() { return *releaser_; }
  Checkpointer& checkpointer() { return checkpointer_; }
  const Limits& limits() const { return limits_; }
  const RecoveryReport& report() const { return report_; }
  Stats stats();

 private:
  Result<log::Tail> recover(const log::Witness& witness);
  Result<void> begin_writing(std::unique_ptr<WriteQueue> queue, log::Witness witness,
                             log::Tail tail);
  void announce() const;
  void tell_watcher();

  const Options options_;
  const MemoryPlan memory_;
  const io::ProcessStamp stamp_;
  Home home_;
  Limits limits_;
  RecoveryReport report_;
  std::string io_fallback_;
  uint64_t segment_bytes_ = 0;
  uint64_t replayed_batches_ = 0;

  const std::shared_ptr<Completions> completions_;
  log::Directory log_;
  log::Ring ring_;
  Ledger ledger_;
  Reads reads_;
  Checkpointer checkpointer_;
  std::unique_ptr<log::Writer> writer_;
  std::unique_ptr<Sequencer> sequencer_;
  std::unique_ptr<Resolver> resolver_;
  std::unique_ptr<Releaser> releaser_;
  Watcher watcher_;  // Used only by callbacks.

  std::mutex closing_;
  std::atomic<bool> closed_{false};
  Result<void> close_result_;
};

}  // namespace spool::store
