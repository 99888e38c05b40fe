#include "spool/broker.h"

#include <system_error>

#include "broker/access.h"
#include "broker/positions.h"
#include "broker/runner.h"
#include "broker/service.h"

namespace spool {
namespace {

using broker::Access;
using broker::Group;
using broker::Service;

Result<GroupInfo> describe(const std::shared_ptr<Group>& group) {
  GroupInfo info;
  group->describe(group->lock(), info);
  SPOOL_TRY(count_unfinished(*group->context().store, group->names(), info));
  return info;
}

Result<Queue> choose_queue(Service& service, std::string_view topic, const Message& message,
                           const Route& route) {
  if (service.context().stamp.forked()) return fail(broker::closed_error());
  SPOOL_ASSIGN(const auto known, service.context().router->find(topic));
  SPOOL_ASSIGN(const uint32_t index, known->pick(message, route));
  return Queue{known->name, index};
}

Result<size_t> dispose(Service& service, std::string_view name,
                       const std::optional<std::vector<uint64_t>>& numbers, broker::Disposal how) {
  SPOOL_ASSIGN(const auto group, service.find(name));
  const Group::Lock held = group->lock();
  return dispose_of_dead_letters(*service.context().store, group->names(), numbers, how);
}

void dispose(std::shared_ptr<Service> service) {
  if (!service) return;
  if (service->context().stamp.forked()) return io::abandon(std::move(service));
  (void)service->close();
}

}  // namespace

Result<Broker> Broker::open(const std::string& directory, const Options& options) {
  SPOOL_ASSIGN(auto service, Service::open(directory, options));
  return Broker(std::move(service));
}

Broker& Broker::operator=(Broker&& other) noexcept {
  if (this != &other) dispose(std::exchange(service_, std::move(other.service_)));
  return *this;
}

Broker::~Broker() { dispose(service_); }

Result<void> Broker::close() { return std::shared_ptr(service_)->close(); }
const Store& Broker::store() const { return *service_->context().store; }

Result<Topic> Broker::create_topic(std::string_view name, TopicOptions options) {
  SPOOL_TRY(broker::check_users_topic(name));
  return service_->context().store->create_topic(name, options);
}

Result<Topic> Broker::grow_topic(std::string_view name, uint32_t queues) {
  SPOOL_TRY(broker::check_users_topic(name));
  SPOOL_ASSIGN(Topic grown, service_->context().store->grow_topic(name, queues));
  service_->context().router->forget(name);
  return grown;
}

Result<void> Broker::delete_topic(std::string_view name) { return service_->delete_topic(name); }

Result<void> Broker::set_delay_levels(std::span<const std::chrono::milliseconds> levels) {
  Batch batch;
  batch.set_delay_levels(levels);
  SPOOL_TRY(service_->context().store->commit(batch));
  return {};
}

Result<Placement> Broker::send(std::string_view topic, const Message& message, const Route& route) {
  SPOOL_ASSIGN(const Queue queue, choose_queue(*service_, topic, message, route));
  return service_->context().store->append(queue, message);
}

Result<Ticket> Broker::send_async(std::string_view topic, const Message& message,
                                  const Route& route, WhenFull full) {
  SPOOL_ASSIGN(const Queue queue, choose_queue(*service_, topic, message, route));
  return service_->context().store->append_async(queue, message, full);
}

Result<size_t> Broker::cancel(std::string_view topic, std::string_view id) {
  Outbox one = outbox();
  SPOOL_TRY(one.cancel(topic, id));
  SPOOL_ASSIGN(const Receipt receipt, commit(one));
  return receipt.cancelled;
}

Outbox Broker::outbox() const {
  return Access::outbox(service_->context().stamp.forked() ? nullptr : service_->context().router);
}

Result<Receipt> Broker::commit(const Outbox& outbox) {
  return service_->context().store->commit(Access::batch(outbox));
}

Result<Ticket> Broker::commit_async(const Outbox& outbox, WhenFull full) {
  return service_->context().store->commit_async(Access::batch(outbox), full);
}

Result<Consumer> Broker::join(const GroupOptions& options) {
  return service_->join(options, true).map(Access::consumer);
}

Result<Subscription> Broker::subscribe(const GroupOptions& options, Handler handler) {
  constexpr unsigned kMaxWorkers = 1024;
  if (!handler) return fail(Errc::invalid_argument, "the handler is empty");
  if (options.workers == 0 || options.workers > kMaxWorkers) {
    return fail(Errc::invalid_argument, "a subscription has from 1 to ", kMaxWorkers,
                " workers, not ", options.workers);
  }
  SPOOL_ASSIGN(auto member, service_->join(options, false));
  const bool own = !options.executor && !service_->context().threads;
  const auto runner =
      std::make_shared<broker::Runner>(std::move(member), std::move(handler), options.workers,
                                       own ? service_->own_executor() : options.executor);
  Subscription subscription = Access::subscription(runner);
  try {
    runner->start();
  } catch (const std::system_error& error) {
    return fail(Errc::io, "cannot start a thread: ", error.what());
  }
  return subscription;
}

Result<GroupInfo> Broker::group(std::string_view name) const {
  return service_->find(name).and_then(describe);
}

Result<std::vector<GroupInfo>> Broker::groups() const {
  SPOOL_ASSIGN(const auto entries, store().scan(broker::kSettingsPrefix));
  std::vector<GroupInfo> all;
  for (const TableEntry& entry : entries) {
    auto info = group(std::string_view(entry.key).substr(broker::kSettingsPrefix.size()));
    if (!info && info.error().code == Errc::not_found) continue;  // Deleted meanwhile.
    SPOOL_TRY(info);
    all.push_back(std::move(*info));
  }
  return all;
}

Result<GroupInfo> Broker::update_group(const GroupOptions& options) {
  return service_->update(options).and_then(describe);
}

Result<void> Broker::reset_group(std::string_view name, const Start& to) {
  return service_->reset(name, to);
}
Result<void> Broker::pause_group(std::string_view name) { return service_->set_paused(name, true); }
Result<void> Broker::resume_group(std::string_view name) {
  return service_->set_paused(name, false);
}
Result<void> Broker::delete_group(std::string_view name) { return service_->remove(name); }

Result<std::vector<DeadLetter>> Broker::dead_letters(std::string_view group,
                                                     const DeadLetterQuery& query) const {
  SPOOL_ASSIGN(const auto found, service_->find(group));
  return list_dead_letters(store(), found->names(), query);
}

Result<size_t> Broker::resend_dead_letters(std::string_view group,
                                           const std::optional<std::vector<uint64_t>>& numbers) {
  return dispose(*service_, group, numbers, broker::Disposal::resend);
}

Result<size_t> Broker::purge_dead_letters(std::string_view group,
                                          const std::optional<std::vector<uint64_t>>& numbers) {
  return dispose(*service_, group, numbers, broker::Disposal::purge);
}

Result<void> Broker::run_due() { return std::shared_ptr(service_)->run_due(); }

}  // namespace spool
