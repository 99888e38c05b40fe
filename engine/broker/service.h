#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "broker/member.h"
#include "spool/broker.h"

namespace spool::broker {

// The broker's core: the groups of one store, and the calls that change which there are and what
// they read. `Broker` documents the calls. Thread-safe.
class Service : public std::enable_shared_from_this<Service> {
 public:
  static Result<std::shared_ptr<Service>> open(const std::string& directory,
                                               const Options& options);
  explicit Service(std::shared_ptr<Context> context) : context_(std::move(context)) {}

  Context& context() const { return *context_; }
  Result<void> close();

  Result<std::shared_ptr<Member>> join(const GroupOptions& options, bool leased);
  Result<std::shared_ptr<Group>> find(std::string_view name);
  Result<std::shared_ptr<Group>> update(const GroupOptions& options);
  Result<void> reset(std::string_view name, const Start& to);
  Result<void> set_paused(std::string_view name, bool paused);
  Result<void> remove(std::string_view name);
  Result<void> delete_topic(std::string_view name);

  // For handlers that have neither a thread nor an executor: `run_due` runs its tasks.
  Executor own_executor();
  Result<void> run_due();

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Subscribing { as_stored, anew };

  Result<Lock> enter();
  Result<std::shared_ptr<Group>> find(const Lock& lock, std::string_view name);
  Result<std::shared_ptr<Group>> ensure(const Lock& lock, const GroupOptions& options,
                                        Subscribing how);
  std::vector<std::shared_ptr<Group>> loaded();
  Instant keep_time(bool thoroughly);
  bool run_own_tasks();

  const std::shared_ptr<Context> context_;

  std::mutex mutex_;                                                   // Taken before any group's.
  std::map<std::string, std::shared_ptr<Group>, std::less<>> groups_;  // Those asked for so far.
  bool closed_ = false;

  std::mutex tasks_mutex_;
  std::deque<std::function<void()>> tasks_;
};

}  // namespace spool::broker
