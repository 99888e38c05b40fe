#include "store/core.h"

#include <filesystem>
#include <system_error>

#include "io/error.h"
#include "store/checks.h"
#include "store/internal.h"

namespace spool::store {
namespace {

Result<std::unique_ptr<WriteQueue>> make_queue(const Options& options, std::string& fallback) {
  // A ring's requests die with the thread that submitted them, so by default only ours submits.
  if (options.io == IoMode::uring || (options.io == IoMode::automatic && options.threads)) {
    auto ring = options.disk->make_queue(Disk::Queue::uring);
    if (ring || options.io == IoMode::uring) return ring;
    fallback = ring.error().message;
  }
  return options.disk->make_queue(Disk::Queue::pwrite);
}

// Absolute, since files are opened by name for as long as the store is, and the program may change
// its working directory.
Result<std::string> full_path(const std::string& directory) {
  if (directory.empty() || directory.find('\0') != std::string::npos) {
    return fail(Errc::invalid_argument, "the directory's name is empty or holds a NUL byte");
  }
  std::error_code error;
  std::filesystem::path path;
  for (const auto& part : std::filesystem::absolute(directory, error)) {
    if (!part.empty() && part != ".") path /= part;
  }
  if (error) return fail_errno(error.value(), "resolve", directory);
  return path.string();
}

}  // namespace

Core::Core(Options options, const MemoryPlan& memory, Home home, uint64_t store_id)
    : options_(std::move(options)),
      memory_(memory),
      home_(std::move(home)),
      completions_(std::make_shared<Completions>(options_.log)),
      log_(*options_.disk, home_.log_path(), store_id, options_.direct_io),
      ring_(memory.ring_bytes),
      ledger_(log_, home_, memory.index_buffer_bytes),
      reads_(ledger_, log_, ring_, memory.max_mappings, *options_.clock),
      checkpointer_(
          ledger_, log_, home_.checkpoint_path(), memory.index_buffer_bytes,
          [this](const std::string& text) { completions_->log(LogLevel::warning, text); }) {}

Result<std::shared_ptr<Core>> Core::open(const std::string& directory, Options options) {
  if (options.disk == nullptr) options.disk = &system_disk();
  if (options.clock == nullptr) options.clock = &system_clock();
  const Instant began = options.clock->monotonic();

  // Whatever the options alone rule out is refused before anything is created.
  SPOOL_ASSIGN(const MemoryPlan memory, plan_memory(options));
  const Result<Limits> if_new =
      plan_limits(options, memory, options.segment_bytes.value_or(kDefaultSegmentBytes));
  if (!if_new) options.create = false;  // A store that exists may have larger segments.
  std::string fallback;
  SPOOL_ASSIGN(auto queue, make_queue(options, fallback));
  SPOOL_ASSIGN(const std::string path, full_path(directory));

  auto claimed = claim_home(*options.disk, path, options);
  if (!if_new && (options.segment_bytes || (!claimed && claimed.error().code == Errc::not_found))) {
    return fail(if_new.error());
  }
  SPOOL_ASSIGN(Home home, std::move(claimed));
  SPOOL_ASSIGN(auto witness, log::Witness::open(*options.disk, home.log_path(), options.direct_io));
  auto core =
      std::make_shared<Core>(std::move(options), memory, std::move(home), witness.store_id());
  core->io_fallback_ = std::move(fallback);
  SPOOL_ASSIGN(log::Tail tail, core->recover(witness));
  SPOOL_TRY(core->begin_writing(std::move(queue), std::move(witness), std::move(tail)));
  core->report_.duration = core->options_.clock->monotonic() - began;
  core->announce();

  try {
    core->completions_->attach(core, core->options_.threads);
    if (core->options_.threads) {
      core->writer_->start();
      core->checkpointer_.start();
      core->releaser_->start();
    }
  } catch (const std::system_error& error) {
    (void)core->close();
    return fail(Errc::io, "cannot start a thread: ", error.what());
  }
  return core;
}

Result<log::Tail> Core::recover(const log::Witness& witness) {
  SPOOL_TRY(log::settle(log_, witness));
  SPOOL_ASSIGN(const Checkpointer::Loaded loaded, checkpointer_.load(witness));
  const auto replay = [this](const log::GroupView& group) {
    (void)checkpointer_.spill(1);  // On a full disk the index stays in memory, and reads work.
    return ledger_.apply(group);
  };
  SPOOL_ASSIGN(
      log::Tail tail,
      log::recover(log_, loaded.from, std::max(witness.durable(), loaded.known_durable), replay));
  report_ = {.created = home_.created,
             .rebuild_reason = home_.created ? "" : loaded.rebuild_reason,
             .replayed_bytes = tail.position - loaded.from.position,
             .replayed_messages = ledger_.applied_messages(),
             .end_position = tail.position,
             .discarded_bytes = tail.discarded_bytes};
  Stats replayed;
  ledger_.fill(replayed);
  replayed_batches_ = replayed.batches;
  return tail;
}

Result<void> Core::begin_writing(std::unique_ptr<WriteQueue> queue, log::Witness witness,
                                 log::Tail tail) {
  segment_bytes_ =
      options_.segment_bytes.value_or(tail.segment_bytes.value_or(kDefaultSegmentBytes));
  SPOOL_ASSIGN(limits_, plan_limits(options_, memory_, segment_bytes_));
  checkpointer_.set_interval(segment_bytes_);
  completions_->committed(0, tail.position);

  const auto on_durable = [this](const log::GroupView& group, uint64_t number) {
    SPOOL_ASSERT(ledger_.apply(group).has_value());
    completions_->committed(number, group.end());
    checkpointer_.notice();
    releaser_->notice();
    if (ledger_.changes_began()) tell_watcher();
  };
  writer_ = std::make_unique<log::Writer>(log::Writer::Config{
      log_, ring_, *options_.clock, std::move(queue), std::move(witness), std::move(tail),
      segment_bytes_, on_durable, [this](const Error& error) { completions_->failed(error); }});
  sequencer_ =
      std::make_unique<Sequencer>(ledger_.inspect([](const State& state) { return state; }),
                                  *writer_, *options_.clock, log_.store_id());

  resolver_ = std::make_unique<Resolver>(ledger_, *sequencer_, reads_.reader(), *options_.clock,
                                         limits_.max_batch_bytes);
  releaser_ = std::make_unique<Releaser>(ledger_, *resolver_, reads_.reader(), *completions_,
                                         *options_.clock, limits_.max_batch_bytes);

  // With no room for another segment the store still opens, to be read; its first group, whenever
  // that comes, begins the epoch.
  auto begun = writer_->begin_epoch();
  if (begun ||
      (begun.error().code == Errc::no_space && !home_.created && !completions_->failure())) {
    return {};
  }
  (void)writer_->close();
  return begun;
}

void Core::announce() const {
  if (!io_fallback_.empty())
    completions_->log(LogLevel::info, concat("using pwrite: ", io_fallback_));
  if (!report_.rebuild_reason.empty()) {
    completions_->log(LogLevel::info,
                      concat("rebuilt the indexes from the log: ", report_.rebuild_reason));
  }
  if (report_.discarded_bytes != 0) {
    completions_->log(LogLevel::warning,
                      concat("cut ", report_.discarded_bytes,
                             " bytes of an unfinished write from the end of the log, at position ",
                             report_.end_position));
  }
}

Result<void> Core::close() {
  if (stamp_.forked()) return fail(forked());
  {
    const std::lock_guard lock(closing_);
    if (!closed_.exchange(true)) {
      releaser_->stop();
      close_result_ = writer_->close();
      ledger_.close();
      checkpointer_.close(close_result_.has_value());
      reads_.close();
      log_.close();
      home_.lock.reset();
    }
  }
  Result<void> result = close_result_;  // A callback may destroy the store.
  std::shared_ptr(completions_)->finish();
  return result;
}

Error Core::forked() {
  return {Errc::closed, "the store belongs to the process that opened it, not to a forked child"};
}

Result<void> Core::usable() const {
  if (stamp_.forked()) [[unlikely]]
    return fail(forked());
  if (closed_) [[unlikely]]
    return fail(Errc::closed, "the store is closed");
  return {};
}

Result<Ticket> Core::submit(const Submission& batch, Sequencer::Caller caller) {
  SPOOL_TRY(usable());
  SPOOL_TRY(check_size("batch", batch.bytes(), limits_.max_batch_bytes));
  constexpr size_t kMaxIndexBuffers = 4;
  if (batch.messages != 0) {
    const Result<void> spilled = checkpointer_.spill(kMaxIndexBuffers);
    if (!spilled && !sequencer_->repeats(batch)) return fail(spilled.error());
  }
  SPOOL_ASSIGN(auto accepted, batch.unresolved ? resolver_->submit(batch, caller)
                                               : sequencer_->submit(batch, caller));
  return Internal::ticket(completions_, accepted.group, accepted.end, accepted.location,
                          std::move(accepted.receipt));
}

void Core::watch(Watcher watcher) {
  (void)ledger_.take_changed_topics();
  completions_->post(0, [weak = weak_from_this(), watcher = std::move(watcher)] {
    if (const auto core = weak.lock()) core->watcher_ = watcher;
  });
}

void Core::tell_watcher() {
  completions_->post(0, [weak = weak_from_this()] {
    const auto core = weak.lock();
    if (!core) return;
    const std::vector<std::string> topics = core->ledger_.take_changed_topics();
    if (core->watcher_ && !topics.empty()) core->watcher_(topics);
  });
}

bool Core::step() {
  if (options_.threads || !usable()) return false;
  const bool wrote = writer_->step();
  const bool saved = checkpointer_.step();
  const bool released = releaser_->step() == Instant::min();
  return std::shared_ptr(completions_)->step() || wrote || saved || released;
}

void Core::help_before_waiting() {
  if (options_.threads) return;
  while (writer_->intake().unflushed_bytes() != 0 && !completions_->failure()) help();
}

Stats Core::stats() {
  Stats stats{.io = std::string(writer_->io_name()),
              .io_fallback = io_fallback_,
              .direct_io = writer_->direct(),
              .segments = log_.segments().size(),
              .segment_bytes = segment_bytes_,
              .unflushed_bytes = writer_->intake().unflushed_bytes(),
              .checkpoint_position = checkpointer_.position(),
              .flushes = writer_->flushes(),
              .written_bytes = writer_->written_bytes(),
              .failure = completions_->failure()};
  ledger_.fill(stats);
  stats.batches -= replayed_batches_;
  return stats;
}

}  // namespace spool::store
