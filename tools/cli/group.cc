#include <fmt/format.h>

#include <algorithm>

#include "cli/command.h"
#include "cli/listing.h"

namespace spool::cli {
namespace {

Json::Fields counts(const GroupInfo& group) {
  return {
      {"name", group.name}, {"lag", group.lag}, {"retrying", group.retrying}, {"dead", group.dead}};
}

Json describe(const GroupInfo& group) {
  const GroupSettings& settings = group.settings;
  const bool unlimited = settings.max_retries == kUnlimitedRetries;
  Json::Fields fields = counts(group);
  fields.insert(fields.end(),
                {{"topics", Json::array({settings.topics.begin(), settings.topics.end()})},
                 {"tags", settings.tags},
                 {"where", settings.where},
                 {"ordered", to_string(settings.order)},
                 {"exclusive", settings.exclusive},
                 {"max_retries", unlimited ? Json::verbatim("null") : Json(settings.max_retries)},
                 {"backoff_ms", in_milliseconds(settings.backoff)},
                 {"lease_ms", settings.lease.count()},
                 {"max_parked", settings.max_parked},
                 {"paused", settings.paused}});
  return Json::object(fields);
}

Cells count_cells(const GroupInfo& group) {
  return {group.name, std::to_string(group.lag), std::to_string(group.retrying),
          std::to_string(group.dead)};
}

std::string topics_text(const GroupInfo& group) {
  return fmt::format("{}", fmt::join(group.settings.topics, ", "));
}

uint64_t finished_below(const CursorState& state, uint64_t offset) {
  uint64_t count = std::min(state.floor, offset);
  for (const auto& [begin, end] : state.acked)
    count += std::min(end, offset) - std::min(begin, offset);
  return count;
}

// What moving a group in some of its topics would do.
struct Move {
  uint64_t skipped = 0;
  uint64_t repeated = 0;
};

Move preview(const Store& store, const std::string& group, const std::vector<std::string>& topics,
             const Start& to) {
  Move move;
  for (const std::string& name : topics) {
    const Topic topic = store.topic(name).value_or(Topic());  // It may have been deleted.
    for (uint32_t index = 0; index < topic.queues.size(); ++index) {
      const uint64_t target = offset_at(store, topic, index, to);
      const CursorState state =
          store.cursor({group_cursor_name(group), topic.queue(index)}).value_or(CursorState());
      move.skipped += target - finished_below(state, target);
      move.repeated += finished_below(state, UINT64_MAX) - finished_below(state, target);
    }
  }
  return move;
}

void confirm_leaving_topics(const Store& store, const GroupInfo& group,
                            const std::vector<std::string>& kept) {
  std::vector<std::string> left = group.settings.topics;
  std::erase_if(left, [&](const std::string& topic) { return std::ranges::count(kept, topic); });
  const uint64_t skipped = preview(store, group.name, left, Latest{}).skipped;
  if (skipped == 0) return;
  confirm(fmt::format(R"(Take group "{}" off "{}", where it has {}?)", group.name,
                      fmt::join(left, "\", \""), count_of(skipped, "unfinished message")));
}

}  // namespace

void group_list(const Globals& globals, const GroupArguments& arguments) {
  Listing listing(arguments.json, {"GROUP", "LAG", "RETRYING", "DEAD", "STATE", "TOPICS"});
  for (const GroupInfo& group : must(open_broker(globals, Create::no).groups())) {
    Cells cells = count_cells(group);
    cells.insert(cells.end(), {group.settings.paused ? "paused" : "active", topics_text(group)});
    listing.add(describe(group), std::move(cells));
  }
  listing.finish();
}

void group_show(const Globals& globals, const GroupArguments& arguments) {
  const GroupInfo group = must(open_broker(globals, Create::no).group(arguments.options.group));
  if (arguments.json) return print_json(describe(group));
  const GroupSettings& settings = group.settings;
  const bool unlimited = settings.max_retries == kUnlimitedRetries;
  print_table({{"topics", topics_text(group)},
               {"tags", settings.tags},
               {"where", settings.where},
               {"ordered", std::string(to_string(settings.order))},
               {"exclusive", settings.exclusive ? "yes" : "no"},
               {"max retries", unlimited ? "unlimited" : std::to_string(settings.max_retries)},
               {"backoff", settings.backoff.empty() ? "the delay levels from the third"
                                                    : durations_text(settings.backoff)},
               {"lease", duration_text(settings.lease)},
               {"max parked", std::to_string(settings.max_parked)},
               {"paused", settings.paused ? "yes" : "no"},
               {"lag", std::to_string(group.lag)},
               {"retrying", std::to_string(group.retrying)},
               {"dead", std::to_string(group.dead)}},
              Align::left);
}

void group_set(const Globals& globals, const GroupArguments& arguments) {
  Broker broker = open_broker(globals, Create::no);
  GroupOptions options = arguments.options;
  options.start = arguments.start.value_or(Earliest{});
  const auto before = broker.group(options.group);
  if (!before && options.topics.empty()) throw Exception(before.error());
  if (before && !options.topics.empty() && !arguments.yes)
    confirm_leaving_topics(broker.store(), *before, options.topics);
  const GroupInfo after = must(broker.update_group(options));
  if (!before) complain(fmt::format("created group \"{}\"", after.name));
}

void group_reset(const Globals& globals, const GroupArguments& arguments) {
  Broker broker = open_broker(globals, Create::no);
  const GroupInfo group = must(broker.group(arguments.options.group));
  const Move move = preview(broker.store(), group.name, group.settings.topics, *arguments.start);
  const std::string what = fmt::format(
      "group \"{}\", skipping {}, repeating {} and dropping {}", group.name,
      count_of(move.skipped, "message"), move.repeated,
      fmt::format("{} pending {}", group.retrying, group.retrying == 1 ? "retry" : "retries"));
  if (!arguments.yes) confirm(fmt::format("Reset {}?", what));
  must(broker.reset_group(group.name, *arguments.start));
  complain("reset " + what);
}

void group_pause(const Globals& globals, const GroupArguments& arguments) {
  must(open_broker(globals, Create::no).pause_group(arguments.options.group));
}

void group_resume(const Globals& globals, const GroupArguments& arguments) {
  must(open_broker(globals, Create::no).resume_group(arguments.options.group));
}

void group_delete(const Globals& globals, const GroupArguments& arguments) {
  Broker broker = open_broker(globals, Create::no);
  const GroupInfo group = must(broker.group(arguments.options.group));
  const std::string what = fmt::format("group \"{}\", with {}, {} to retry and {}", group.name,
                                       count_of(group.lag, "unfinished message"), group.retrying,
                                       count_of(group.dead, "dead letter"));
  if (!arguments.yes) confirm(fmt::format("Delete {}?", what));
  must(broker.delete_group(group.name));
  complain("deleted " + what);
}

void lag(const Globals& globals, const ListArguments& arguments) {
  const Broker broker = open_broker(globals, Create::no);
  const std::vector<GroupInfo> groups =
      arguments.name ? std::vector{must(broker.group(*arguments.name))} : must(broker.groups());
  Listing listing(arguments.json, {"GROUP", "LAG", "RETRYING", "DEAD"});
  for (const GroupInfo& group : groups)
    listing.add(Json::object(counts(group)), count_cells(group));
  listing.finish();
  const auto worst = std::ranges::max_element(groups, {}, &GroupInfo::lag);
  if (worst == groups.end() || worst->lag <= arguments.max) return;
  raise(Errc::handler_failed, fmt::format("group \"{}\" is {} behind, more than {}", worst->name,
                                          count_of(worst->lag, "message"), arguments.max));
}

}  // namespace spool::cli
