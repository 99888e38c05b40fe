#include "broker/router.h"

#include "broker/names.h"

namespace spool {
namespace broker {

Result<uint32_t> TopicRoute::pick(const Message& message, const Route& route) {
  if (std::holds_alternative<ByKey>(route) && !message.key.empty())
    return queue_for_key(message.key, queues);
  uint32_t index = 0;
  if (const auto* const fixed = std::get_if<ToQueue>(&route)) {
    index = fixed->index;
  } else if (const auto* const selector = std::get_if<QueueSelector>(&route);
             selector != nullptr && *selector) {
    index = (*selector)(message, queues);
  } else {
    return static_cast<uint32_t>(turn.fetch_add(1, std::memory_order_relaxed) % queues);
  }
  if (index < queues) return index;
  return fail(Errc::not_found, "topic ", quote(name), " has no queue ", index,
              "; its queues are 0 to ", queues - 1);
}

Result<std::shared_ptr<TopicRoute>> Router::find(std::string_view topic) {
  const std::lock_guard lock(mutex_);
  if (const auto known = routes_.find(topic); known != routes_.end()) return known->second;
  SPOOL_TRY(check_users_topic(topic));
  SPOOL_ASSIGN(const Topic found, store_->topic(topic, Store::Due::as_they_are));
  auto route = std::make_shared<TopicRoute>();
  route->name = topic;
  route->queues = static_cast<uint32_t>(found.queues.size());
  // Carries on where the last run stopped, or runs of one message would all fill queue 0.
  route->turn = found.timers;
  for (const OffsetRange& offsets : found.queues) route->turn += offsets.end;
  return routes_[route->name] = route;
}

void Router::forget(std::string_view topic) {
  const std::lock_guard lock(mutex_);
  const auto known = routes_.find(topic);
  if (known == routes_.end()) return;
  known->second->outdated = true;
  routes_.erase(known);
}

}  // namespace broker

Result<void> Outbox::aim_at(std::string_view topic) {
  if (route_ && !route_->outdated && queue_.topic == topic) return {};
  if (!router_) return fail(Errc::closed, "the outbox or its broker was moved from");
  SPOOL_ASSIGN(route_, router_->find(topic));
  queue_.topic = topic;
  return {};
}

Result<void> Outbox::send(std::string_view topic, const Message& message, const Route& route) {
  SPOOL_TRY(aim_at(topic));
  SPOOL_TRY(router_->store().check(message));
  SPOOL_ASSIGN(queue_.index, route_->pick(message, route));
  batch_.append(queue_, message);
  return {};
}

Result<void> Outbox::cancel(std::string_view topic, std::string_view id) {
  SPOOL_TRY(aim_at(topic));
  if (id.empty()) return fail(Errc::invalid_argument, "the id is empty");
  SPOOL_TRY(router_->store().check({.id = id}));
  batch_.cancel(topic, id);
  return {};
}

Result<void> Outbox::cancel(std::string_view topic, const MessageView& timer) {
  SPOOL_TRY(aim_at(topic));
  batch_.cancel(topic, timer);
  return {};
}

}  // namespace spool
