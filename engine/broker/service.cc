#include "broker/service.h"

#include <algorithm>
#include <system_error>

#include "broker/positions.h"
#include "broker/settings.h"

namespace spool::broker {

Result<std::shared_ptr<Service>> Service::open(const std::string& directory,
                                               const Options& options) {
  SPOOL_ASSIGN(Store store, Store::open(directory, options));
  auto service = std::make_shared<Service>(std::make_shared<Context>(std::move(store), options));
  Context& context = service->context();
  SPOOL_TRY(
      context.store->watch([weak = std::weak_ptr(service)](std::span<const std::string> topics) {
        const auto self = weak.lock();
        if (!self) return;
        for (const auto& group : self->loaded()) group->topics_changed(topics);
      }));
  try {
    if (context.threads) context.read_ahead.start();
    // The thread shares ownership until it is stopped, since a member that it wakes may close the
    // broker.
    if (context.threads)
      context.timekeeper.start("spool-leases", context.clock,
                               [service] { return service->keep_time(false); });
  } catch (const std::system_error& error) {
    return fail(Errc::io, "cannot start a thread: ", error.what());
  }
  return service;
}

Result<void> Service::close() {
  if (context_->stamp.forked()) return fail(closed_error());
  Lock lock(mutex_);
  const bool first = !std::exchange(closed_, true);
  lock.unlock();
  for (const auto& group : loaded()) group->close();
  if (first) {
    context_->timekeeper.stop();
    context_->read_ahead.stop();
  }
  return context_->store->close();
}

Result<Service::Lock> Service::enter() {
  if (context_->stamp.forked()) return fail(closed_error());
  Lock lock(mutex_);
  if (closed_) return fail(closed_error());
  return lock;
}

std::vector<std::shared_ptr<Group>> Service::loaded() {
  std::vector<std::shared_ptr<Group>> groups;
  const Lock lock(mutex_);
  groups.reserve(groups_.size());
  for (const auto& [name, group] : groups_) groups.push_back(group);
  return groups;
}

Result<std::shared_ptr<Group>> Service::find(std::string_view name) {
  SPOOL_ASSIGN(const Lock lock, enter());
  return find(lock, name);
}

Result<std::shared_ptr<Group>> Service::find(const Lock&, std::string_view name) {
  if (const auto known = groups_.find(name); known != groups_.end()) return known->second;
  SPOOL_TRY(group_name(*context_->store, {.group = std::string(name)}));
  SPOOL_ASSIGN(const auto stored, context_->store->get(Names(name).settings_key));
  if (!stored) return fail(Errc::not_found, "there is no group ", quote(name));
  std::optional<GroupSettings> settings = decode_settings(*stored);
  if (!settings)
    return fail(Errc::corrupt, "the settings of group ", quote(name), " are malformed");
  return groups_[std::string(name)] = std::make_shared<Group>(context_, name, std::move(*settings));
}

Result<std::shared_ptr<Group>> Service::ensure(const Lock& lock, const GroupOptions& options,
                                               Subscribing how) {
  Store& store = *context_->store;
  SPOOL_ASSIGN(const std::string name, group_name(store, options));
  auto found = find(lock, name);
  if (!found && found.error().code != Errc::not_found) return found;
  auto group = found ? *found : std::make_shared<Group>(context_, name, GroupSettings());

  const Group::Lock held = group->lock();
  const GroupSettings& stored = group->settings(held);
  SPOOL_ASSIGN(GroupSettings wanted, combine(store, stored, options));
  if (wanted == stored) return group;
  if (found && how == Subscribing::as_stored && !same_subscription(wanted, stored)) {
    return fail(Errc::conflict, "group ", quote(name), " has [", describe_subscription(stored),
                "], but this member brings [", describe_subscription(wanted),
                "]; update the group to change it");
  }
  // Before any delivery is taken back.
  for (const std::string& topic : wanted.topics) {
    if (!std::ranges::binary_search(stored.topics, topic)) SPOOL_TRY(store.topic(topic));
  }
  if (!same_subscription(wanted, stored)) SPOOL_TRY(group->unload(held));
  const Names& names = group->names();
  Batch batch;
  SPOOL_TRY(change_topics(store, batch, names, stored.topics, wanted.topics, options.start));
  if (wanted.tags != stored.tags || wanted.where != stored.where) {
    SPOOL_TRY(Attempts::erase_all(store, batch, names.attempts_prefix, std::nullopt));
  }
  batch.put(names.settings_key, encode(wanted));
  SPOOL_TRY(store.commit(batch));
  group->set_settings(held, std::move(wanted));
  return groups_[name] = group;
}

Result<std::shared_ptr<Member>> Service::join(const GroupOptions& options, bool leased) {
  SPOOL_ASSIGN(const Lock lock, enter());
  SPOOL_ASSIGN(auto group, ensure(lock, options, Subscribing::as_stored));
  SPOOL_ASSIGN(const uint64_t id, group->join(leased));
  return std::make_shared<Member>(std::move(group), id);
}

Result<std::shared_ptr<Group>> Service::update(const GroupOptions& options) {
  SPOOL_ASSIGN(const Lock lock, enter());
  return ensure(lock, options, Subscribing::anew);
}

Result<void> Service::reset(std::string_view name, const Start& to) {
  SPOOL_ASSIGN(const auto group, find(name));
  const Group::Lock held = group->lock();
  SPOOL_TRY(group->unload(held));
  Store& store = *context_->store;
  Batch batch;
  for (const std::string& topic : group->settings(held).topics) {
    const Result<void> placed = place_cursors(store, batch, group->names(), topic, to);
    if (!placed && placed.error().code != Errc::not_found) return placed;
  }
  SPOOL_TRY(drop_retries(store, batch, group->names()));
  SPOOL_TRY(store.commit(batch));
  return {};
}

Result<void> Service::set_paused(std::string_view name, bool paused) {
  SPOOL_ASSIGN(const Lock lock, enter());
  SPOOL_ASSIGN(const auto group, find(lock, name));
  const Group::Lock held = group->lock();
  GroupSettings settings = group->settings(held);
  settings.paused = paused;
  Batch batch;
  batch.put(group->names().settings_key, encode(settings));
  SPOOL_TRY(context_->store->commit(batch));
  group->set_settings(held, std::move(settings));
  return {};
}

Result<void> Service::remove(std::string_view name) {
  SPOOL_ASSIGN(const Lock lock, enter());
  SPOOL_ASSIGN(const auto group, find(lock, name));
  const Group::Lock held = group->lock();
  if (group->members(held) != 0) {
    return fail(Errc::conflict, "group ", quote(name), " cannot be deleted while it has members");
  }
  Store& store = *context_->store;
  const Names& names = group->names();
  Batch batch;
  SPOOL_TRY(change_topics(store, batch, names, group->settings(held).topics, {}, {}));
  SPOOL_TRY(drop_retries(store, batch, names));
  if (store.topic(names.dead_topic)) batch.delete_topic(names.dead_topic);
  batch.erase(names.exposure_key);
  batch.erase(names.settings_key);
  SPOOL_TRY(store.commit(batch));
  group->set_settings(held, {});  // Whoever still holds it finds it reading nothing.
  groups_.erase(names.group);
  return {};
}

Result<void> Service::delete_topic(std::string_view name) {
  SPOOL_TRY(check_users_topic(name));
  SPOOL_ASSIGN(const Lock lock, enter());
  std::vector<Group::Lock> readers;
  for (const auto& [group_name, group] : groups_) {
    Group::Lock held = group->lock();
    if (!std::ranges::binary_search(group->settings(held).topics, name)) continue;
    SPOOL_TRY(group->unload(held));
    if (group->members(held) != 0) readers.push_back(std::move(held));
  }
  Batch batch;
  batch.delete_topic(name);
  SPOOL_TRY(Attempts::erase_all(*context_->store, batch, kAttemptsPrefix, name));
  SPOOL_TRY(context_->store->commit(batch));
  context_->router->forget(name);
  return {};
}

Instant Service::keep_time(bool thoroughly) {
  Instant next = Instant::max();
  for (const auto& group : loaded()) next = std::min(next, group->keep_time(thoroughly));
  return next;
}

Executor Service::own_executor() {
  return [weak = weak_from_this()](std::function<void()> task) {
    const auto self = weak.lock();
    if (!self) return;
    const std::lock_guard lock(self->tasks_mutex_);
    self->tasks_.push_back(std::move(task));
  };
}

bool Service::run_own_tasks() {
  std::unique_lock lock(tasks_mutex_);
  const auto tasks = std::exchange(tasks_, {});
  lock.unlock();
  for (const auto& task : tasks) task();
  return !tasks.empty();
}

Result<void> Service::run_due() {
  SPOOL_TRY(enter());
  Store& store = *context_->store;
  const auto finish_commits = [&]() -> Result<void> {
    SPOOL_ASSIGN(const Stats stats, store.stats());
    if (stats.unflushed_bytes != 0) SPOOL_TRY(store.commit(Batch()));
    while (store.step()) {
    }
    return {};
  };
  // Each pass can give the next more to do: a flush may bring a message, and a wake-up a verdict.
  do {
    keep_time(true);
    SPOOL_TRY(finish_commits());
    SPOOL_TRY(store.release_due());
    keep_time(true);
    SPOOL_TRY(finish_commits());
  } while (run_own_tasks());
  return {};
}

}  // namespace spool::broker
