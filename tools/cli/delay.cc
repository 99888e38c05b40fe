#include <fmt/format.h>

#include <set>

#include "cli/command.h"
#include "cli/interrupt.h"
#include "cli/listing.h"

namespace spool::cli {
namespace {

// In due order, until `visit` returns false or the command is interrupted.
void for_each_timer(const Store& store, const std::string& topic,
                    const std::function<bool(const MessageView&)>& visit) {
  for (TimerQuery query; !interruption().stop_requested();) {
    const Page page = must(store.timers(topic, query));
    if (page.empty()) return;
    for (const MessageView& timer : page) {
      if (!visit(timer)) return;
      query.after_due = *timer.due();
      query.after_position = timer.position();
    }
  }
}

uint64_t count_chosen(const Store& store, const CancelArguments& arguments) {
  if (arguments.all) return must(store.topic(arguments.topic)).timers;
  const std::set<std::string_view> ids(arguments.ids.begin(), arguments.ids.end());
  uint64_t count = 0;
  for_each_timer(store, arguments.topic, [&](const MessageView& timer) {
    count += ids.count(timer.id());
    return true;
  });
  return count;
}

}  // namespace

void delay_list(const Globals& globals, const ListArguments& arguments) {
  const Broker broker = open_broker(globals, Create::no);
  const Store& store = broker.store();
  MessageListing listing(arguments, {"TOPIC", "DUE", "ID", "TAG", "KEY", "BODY"});
  for (const Topic& topic :
       arguments.name ? std::vector{must(store.topic(*arguments.name))} : must(store.topics())) {
    if (!arguments.name && belongs_to_a_group(topic.name)) continue;
    for_each_timer(store, topic.name, [&](const MessageView& timer) {
      if (!listing.wants_more()) return false;
      listing.add({topic.name, time_text(*timer.due()), std::string(timer.id()),
                   excerpt(timer.tag()), excerpt(timer.key()), excerpt(timer.body())},
                  timer, topic.name);
      return true;
    });
  }
  listing.finish();
}

void delay_cancel(const Globals& globals, const CancelArguments& arguments) {
  if (arguments.all != arguments.ids.empty())
    raise(Errc::invalid_argument, "give either the ids of the messages to cancel, or --all");
  Broker broker = open_broker(globals, Create::no);
  const Store& store = broker.store();
  const auto what = [&](uint64_t count) {
    return fmt::format("{} in topic \"{}\"", count_of(count, "delayed message"), arguments.topic);
  };
  if (!arguments.yes) confirm(fmt::format("Cancel {}?", what(count_chosen(store, arguments))));

  Outbox outbox = broker.outbox();
  uint64_t cancelled = 0;
  const auto commit = [&] {
    cancelled += must(broker.commit(outbox)).cancelled;
    outbox.clear();
  };
  const size_t full_bytes = std::min(size_t{1} << 20, store.limits().max_batch_bytes / 2);
  const auto cancel = [&](const auto& id_or_timer) {
    if (outbox.bytes() >= full_bytes) commit();
    must(outbox.cancel(arguments.topic, id_or_timer));
    return true;
  };
  for (const std::string& id : arguments.ids) cancel(id);
  if (arguments.all) for_each_timer(store, arguments.topic, cancel);
  commit();
  if (interruption().stop_requested())
    raise(Errc::cancelled, "interrupted; cancelled " + what(cancelled));
  complain("cancelled " + what(cancelled));
}

}  // namespace spool::cli
