#include "broker/settings.h"

#include <algorithm>
#include <tuple>

#include "broker/names.h"
#include "io/bytes.h"
#include "spool/selector.h"

namespace spool {

bool belongs_to_a_group(std::string_view topic) {
  return topic.starts_with(broker::kRetryPrefix) || topic.starts_with(broker::kDeadPrefix);
}

std::string group_cursor_name(std::string_view group) { return broker::Names(group).cursor; }

std::string_view to_string(Order order) {
  if (order == Order::key) return "key";
  return order == Order::queue ? "queue" : "none";
}

namespace broker {
namespace {

using std::chrono::milliseconds;

Result<void> check_limits(const Store& store, const GroupSettings& settings) {
  if (settings.topics.empty()) return fail(Errc::invalid_argument, "a new group needs a topic");
  for (const std::string& topic : settings.topics) SPOOL_TRY(check_users_topic(topic));
  for (const milliseconds wait : settings.backoff) SPOOL_TRY(store.check({.delay = wait}));
  if (settings.lease.count() <= 0)
    return fail(Errc::invalid_argument, "a lease must last at least 1 ms");
  if (settings.max_parked == 0)
    return fail(Errc::invalid_argument, "max_parked must be at least 1");
  if (const size_t bytes = encode(settings).size(); bytes > kMaxValueBytes) {
    return fail(Errc::too_large, "the group's settings take ", bytes, " bytes; the limit is ",
                kMaxValueBytes);
  }
  return {};
}

}  // namespace

Result<std::string> group_name(const Store& store, const GroupOptions& options) {
  if (options.group.empty()) return fail(Errc::invalid_argument, "the group's name is empty");
  std::string name =
      options.broadcast.empty() ? options.group : concat(options.group, "@", options.broadcast);
  if (name.size() > kMaxGroupNameBytes) {
    return fail(Errc::too_large, "the group's name has ", name.size(), " bytes; the limit is ",
                kMaxGroupNameBytes);
  }
  auto checked = store.check({.key = name});
  if (checked) return name;
  if (checked.error().code != Errc::invalid_argument) return fail(checked.error());
  return fail(Errc::invalid_argument, "the group's name is not UTF-8");
}

Result<GroupSettings> combine(const Store& store, GroupSettings stored,
                              const GroupOptions& options) {
  GroupSettings& settings = stored;
  if (!options.topics.empty()) {
    settings.topics = options.topics;
    std::ranges::sort(settings.topics);
    settings.topics.erase(std::unique(settings.topics.begin(), settings.topics.end()),
                          settings.topics.end());
  }
  if (options.tags) {
    SPOOL_ASSIGN(settings.tags, canonical_tags(*options.tags));
  }
  if (options.where) {
    SPOOL_ASSIGN(const Selector selector, Selector::parse(*options.where));
    settings.where = selector.text();
  }
  settings.order = options.order.value_or(settings.order);
  settings.exclusive = options.exclusive.value_or(settings.exclusive);
  settings.max_retries = options.retry.max_retries.value_or(settings.max_retries);
  settings.backoff = options.retry.backoff.value_or(settings.backoff);
  settings.lease = options.lease.value_or(settings.lease);
  settings.max_parked = options.max_parked.value_or(settings.max_parked);
  SPOOL_TRY(check_limits(store, settings));
  return stored;
}

bool same_subscription(const GroupSettings& a, const GroupSettings& b) {
  return std::tie(a.topics, a.tags, a.where, a.order, a.exclusive) ==
         std::tie(b.topics, b.tags, b.where, b.order, b.exclusive);
}

std::string describe_subscription(const GroupSettings& settings) {
  std::string text = "topics";
  for (const std::string& topic : settings.topics) text += concat(" ", quote(topic));
  text += concat(", tags ", quote(settings.tags));
  if (!settings.where.empty()) text += concat(", where ", settings.where);
  return concat(text, ", order ", to_string(settings.order),
                settings.exclusive ? ", exclusive" : "");
}

std::string encode(const GroupSettings& settings) {
  std::string bytes;
  io::Encoder out(bytes);
  out.number(settings.topics.size());
  for (const std::string& topic : settings.topics) out.text(topic);
  out.text(settings.tags);
  out.text(settings.where);
  out.number(static_cast<uint64_t>(settings.order));
  out.number(settings.exclusive ? 1 : 0);
  out.number(settings.max_retries);
  out.number(settings.backoff.size());
  for (const milliseconds wait : settings.backoff) out.number(static_cast<uint64_t>(wait.count()));
  out.number(static_cast<uint64_t>(settings.lease.count()));
  out.number(settings.max_parked);
  out.number(settings.paused ? 1 : 0);
  return bytes;
}

std::optional<GroupSettings> decode_settings(std::string_view bytes) {
  GroupSettings settings;
  io::Decoder in(bytes);
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left)
    settings.topics.emplace_back(in.text());
  settings.tags = in.text();
  settings.where = in.text();
  const uint64_t order = in.number();
  if (order > static_cast<uint64_t>(Order::none)) return std::nullopt;
  settings.order = static_cast<Order>(order);
  settings.exclusive = in.number() != 0;
  settings.max_retries = static_cast<uint32_t>(in.number());
  for (uint64_t left = in.number(); left > 0 && in.ok(); --left)
    settings.backoff.emplace_back(in.number());
  settings.lease = milliseconds(in.number());
  settings.max_parked = in.number();
  settings.paused = in.number() != 0;
  if (!in.ok()) return std::nullopt;
  return settings;
}

Result<milliseconds> backoff_after(const Store& store, const GroupSettings& settings,
                                   uint32_t attempt) {
  const auto nth = [](const std::vector<milliseconds>& waits, size_t n) {
    return waits[std::min(n, waits.size()) - 1];
  };
  if (!settings.backoff.empty()) return nth(settings.backoff, attempt);
  constexpr size_t kLevelsSkipped = 2;
  SPOOL_ASSIGN(const auto levels, store.delay_levels());
  return nth(levels, attempt + kLevelsSkipped);
}

}  // namespace broker
}  // namespace spool
