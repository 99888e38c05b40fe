#include "store/completions.h"

#include <algorithm>

#include "io/error.h"
#include "store/core.h"

namespace spool {
namespace store {

void Completions::attach(std::weak_ptr<Core> core, bool threaded) {
  const std::lock_guard lock(mutex_);
  core_ = std::move(core);
  if (threaded) {
    thread_ =
        io::start_thread("spool-callback", [self = shared_from_this()] { self->run_to_the_end(); });
  }
  threaded_ = threaded;
}

void Completions::committed(uint64_t group, uint64_t position) {
  std::unique_lock lock(mutex_);
  committed_ = position;
  const bool callbacks = runnable();
  lock.unlock();
  group_done_[group % group_done_.size()].notify_all();
  if (callbacks) changed_.notify_all();
}

void Completions::failed(const Error& error) {
  {
    const std::lock_guard lock(mutex_);
    failure_ = error;
    failed_ = true;
  }
  for (std::condition_variable& waiters : group_done_) waiters.notify_all();
  changed_.notify_all();
  log(LogLevel::error, concat("no more commits until the store is reopened: ", error.message));
}

std::optional<Error> Completions::failure() {
  const std::lock_guard lock(mutex_);
  return failure_;
}

Result<void> Completions::wait(uint64_t group, uint64_t end) {
  if (committed_ >= end) return {};
  if (stamp_.forked()) return fail(Core::forked());
  // A store settles every batch before it goes.
  if (const auto core = threaded_ ? nullptr : core_.lock()) {
    while (!settled(end)) core->help();
  }
  std::unique_lock lock(mutex_);
  group_done_[group % group_done_.size()].wait(lock, [&] { return settled(end); });
  if (committed_ >= end) return {};
  SPOOL_ASSERT(failure_.has_value());
  return fail(Errc::outcome_unknown,
              "the batch may or may not be stored; reopen the store to see: ", failure_->message);
}

Result<Receipt> Completions::recall(log::Location batch) const {
  if (stamp_.forked()) return fail(Core::forked());
  const auto core = core_.lock();
  if (!core)
    return fail(Errc::closed, "the batch is stored, but the store that has its receipt is gone");
  return core->reads().receipt(batch);
}

void Completions::post(uint64_t end, std::function<void()> callback) {
  if (stamp_.forked()) return call(callback);
  std::unique_lock lock(mutex_);
  if (finished_) {
    lock.unlock();
    return call(callback);
  }
  const bool last = pending_.empty() || pending_.back().end <= end;
  pending_.insert(
      last ? pending_.end() : std::ranges::upper_bound(pending_, end, {}, &Pending::end),
      {end, std::move(callback)});
  if (settled(end)) changed_.notify_all();
}

void Completions::log(LogLevel level, std::string text) {
  if (logger_) post(0, [this, level, text = std::move(text)] { logger_(level, text); });
}

void Completions::call(const std::function<void()>& callback) const {
  std::string problem;
  try {
    return callback();
  } catch (const std::exception& thrown) {
    problem = thrown.what();
  } catch (...) {
    problem = "something other than a std::exception";
  }
  try {
    if (logger_) logger_(LogLevel::error, concat("a callback threw: ", problem));
  } catch (...) {  // NOLINT(bugprone-empty-catch): nobody is left to tell.
  }
}

bool Completions::run_ready(std::unique_lock<std::mutex>& lock) {
  if (runner_ != std::thread::id() || !runnable()) return false;
  std::deque<Pending> ready;
  for (; runnable(); pending_.pop_front()) ready.push_back(std::move(pending_.front()));
  runner_ = std::this_thread::get_id();
  lock.unlock();
  for (; !ready.empty(); ready.pop_front()) call(ready.front().callback);
  lock.lock();
  runner_ = {};
  return true;
}

bool Completions::step() {
  std::unique_lock lock(mutex_);
  if (!run_ready(lock)) return false;
  changed_.notify_all();
  const bool closed_by_callback = finishing_;
  lock.unlock();
  if (closed_by_callback) run_to_the_end();
  return true;
}

void Completions::run_to_the_end() {
  std::unique_lock lock(mutex_);
  while (!finishing_ || !pending_.empty() || runner_ != std::thread::id()) {
    if (!run_ready(lock)) changed_.wait(lock);
  }
  finished_ = true;
  changed_.notify_all();
}

void Completions::finish() {
  std::unique_lock lock(mutex_);
  finishing_ = true;
  changed_.notify_all();
  std::thread thread = std::move(thread_);
  if (runner_ == std::this_thread::get_id()) {
    // The rest run when this callback returns.
    if (thread.joinable()) thread.detach();
    return;
  }
  if (threaded_) changed_.wait(lock, [this] { return finished_; });
  lock.unlock();
  if (thread.joinable()) thread.join();
  if (!threaded_) run_to_the_end();
}

}  // namespace store

bool Ticket::ready() const { return completions_->settled(end_); }

Result<Receipt> Ticket::wait() const { return Ticket(*this).outcome(); }

Result<Receipt> Ticket::outcome() && {
  SPOOL_TRY(completions_->wait(group_, end_));
  if (receipt_.duplicate) return completions_->recall({position_, static_cast<uint32_t>(bytes_)});
  return std::move(receipt_);
}

void Ticket::then(std::function<void(Result<Receipt>)> callback) && {
  if (!callback) return;
  const auto completions = completions_;
  const uint64_t end = end_;
  completions->post(end, [ticket = std::move(*this), callback = std::move(callback)]() mutable {
    callback(std::move(ticket).outcome());
  });
}

}  // namespace spool
