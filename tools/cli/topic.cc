#include <fmt/format.h>

#include "cli/command.h"
#include "cli/listing.h"

namespace spool::cli {
namespace {

uint64_t messages_in(const Topic& topic) {
  uint64_t messages = 0;
  for (const OffsetRange& offsets : topic.queues) messages += offsets.end - offsets.begin;
  return messages;
}

Json::Fields summary(const Topic& topic) {
  return {{"name", topic.name},
          {"queues", topic.queues.size()},
          {"messages", messages_in(topic)},
          {"timers", topic.timers}};
}

void remark_on(const Topic& topic) {
  remark(fmt::format("topic \"{}\" has {}", topic.name, count_of(topic.queues.size(), "queue")));
}

}  // namespace

void topic_create(const Globals& globals, const TopicArguments& arguments) {
  Broker broker = open_broker(globals, Create::yes);
  const Topic topic = must(
      broker.create_topic(arguments.name, {.queues = arguments.queues.value_or(kDefaultQueues)}));
  if (arguments.queues && *arguments.queues != topic.queues.size()) {
    raise(Errc::invalid_argument,
          fmt::format("topic \"{}\" exists, with {}; \"spool topic set\" can add more", topic.name,
                      count_of(topic.queues.size(), "queue")));
  }
  remark_on(topic);
}

void topic_set(const Globals& globals, const TopicArguments& arguments) {
  remark_on(must(
      open_broker(globals, Create::no).grow_topic(arguments.name, arguments.queues.value_or(0))));
}

void topic_list(const Globals& globals, const TopicArguments& arguments) {
  Listing listing(arguments.json, {"TOPIC", "QUEUES", "MESSAGES", "TIMERS"});
  for (const Topic& topic : must(open_broker(globals, Create::no).store().topics())) {
    if (belongs_to_a_group(topic.name) && !arguments.all) continue;
    listing.add(Json::object(summary(topic)),
                {topic.name, std::to_string(topic.queues.size()),
                 std::to_string(messages_in(topic)), std::to_string(topic.timers)});
  }
  listing.finish();
}

void topic_show(const Globals& globals, const TopicArguments& arguments) {
  const Broker broker = open_broker(globals, Create::no);
  const Store& store = broker.store();
  const Topic topic = must(store.topic(arguments.name));
  const std::vector<CursorState> cursors = must(store.cursors(arguments.name));
  std::vector<Json> offsets;
  std::vector<std::vector<std::string>> queue_rows{{"QUEUE", "FIRST", "END", "MESSAGES"}};
  for (size_t index = 0; index < topic.queues.size(); ++index) {
    const auto [first, end] = topic.queues[index];
    offsets.push_back(Json::object({{"queue", index}, {"first", first}, {"end", end}}));
    queue_rows.push_back({std::to_string(index), std::to_string(first), std::to_string(end),
                          std::to_string(end - first)});
  }
  std::vector<Json> floors;
  std::vector<std::vector<std::string>> cursor_rows{{}, {"CURSOR", "QUEUE", "FLOOR"}};
  for (const CursorState& state : cursors) {
    const auto& [name, queue] = state.cursor;
    floors.push_back(
        Json::object({{"name", name}, {"queue", queue.index}, {"floor", state.floor}}));
    cursor_rows.push_back({name, std::to_string(queue.index), std::to_string(state.floor)});
  }

  if (arguments.json) {
    Json::Fields fields = summary(topic);
    fields.emplace_back("offsets", Json::array(offsets));
    fields.emplace_back("cursors", Json::array(floors));
    return print_json(Json::object(fields));
  }
  print_table(queue_rows);
  if (topic.timers != 0) print(fmt::format("\n{} waiting\n", count_of(topic.timers, "timer")));
  if (!cursors.empty()) print_table(cursor_rows);
}

void topic_delete(const Globals& globals, const TopicArguments& arguments) {
  Broker broker = open_broker(globals, Create::no);
  const Topic topic = must(broker.store().topic(arguments.name));
  std::string what =
      fmt::format("topic \"{}\" and its {}", topic.name, count_of(messages_in(topic), "message"));
  if (topic.timers != 0) what += " and " + count_of(topic.timers, "timer");
  if (!arguments.yes) confirm(fmt::format("Delete {}?", what));
  must(broker.delete_topic(topic.name));
  complain("deleted " + what);
}

}  // namespace spool::cli
