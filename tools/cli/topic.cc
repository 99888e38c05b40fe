#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/output.h"

namespace spool::cli {
namespace {

using Json = nlohmann::ordered_json;

uint64_t messages_in(const Topic& topic) {
  uint64_t messages = 0;
  for (const OffsetRange& offsets : topic.queues) messages += offsets.end - offsets.begin;
  return messages;
}

Json summary(const Topic& topic) {
  return {{"name", topic.name}, {"queues", topic.queues.size()}, {"messages", messages_in(topic)}};
}

void remark_on(const Topic& topic) {
  remark(fmt::format("topic \"{}\" has {}", topic.name, count_of(topic.queues.size(), "queue")));
}

}  // namespace

void topic_create(const Globals& globals, const TopicArguments& arguments) {
  Store store = open_store(globals, Create::yes);
  const Topic topic = must(
      store.create_topic(arguments.name, {.queues = arguments.queues.value_or(kDefaultQueues)}));
  if (arguments.queues && *arguments.queues != topic.queues.size()) {
    raise(Errc::invalid_argument,
          fmt::format("topic \"{}\" exists, with {}; \"spool topic set\" can add more", topic.name,
                      count_of(topic.queues.size(), "queue")));
  }
  remark_on(topic);
}

void topic_set(const Globals& globals, const TopicArguments& arguments) {
  remark_on(must(
      open_store(globals, Create::no).grow_topic(arguments.name, arguments.queues.value_or(0))));
}

void topic_list(const Globals& globals, const TopicArguments& arguments) {
  Json json = Json::array();
  std::vector<std::vector<std::string>> rows{{"TOPIC", "QUEUES", "MESSAGES"}};
  for (const Topic& topic : must(open_store(globals, Create::no).topics())) {
    json.push_back(summary(topic));
    rows.push_back(
        {topic.name, std::to_string(topic.queues.size()), std::to_string(messages_in(topic))});
  }
  if (arguments.json) {
    print(json.dump(-1, ' ', true) + '\n');
  } else {
    print_table(rows);
  }
}

void topic_show(const Globals& globals, const TopicArguments& arguments) {
  const Store store = open_store(globals, Create::no);
  const Topic topic = must(store.topic(arguments.name));
  const std::vector<CursorState> cursors = must(store.cursors(arguments.name));
  Json offsets = Json::array();
  std::vector<std::vector<std::string>> queue_rows{{"QUEUE", "FIRST", "END", "MESSAGES"}};
  for (size_t index = 0; index < topic.queues.size(); ++index) {
    const auto [first, end] = topic.queues[index];
    offsets.push_back({{"queue", index}, {"first", first}, {"end", end}});
    queue_rows.push_back({std::to_string(index), std::to_string(first), std::to_string(end),
                          std::to_string(end - first)});
  }
  Json floors = Json::array();
  std::vector<std::vector<std::string>> cursor_rows{{}, {"CURSOR", "QUEUE", "FLOOR"}};
  for (const CursorState& state : cursors) {
    const auto& [name, queue] = state.cursor;
    floors.push_back({{"name", name}, {"queue", queue.index}, {"floor", state.floor}});
    cursor_rows.push_back({name, std::to_string(queue.index), std::to_string(state.floor)});
  }

  if (arguments.json) {
    Json json = summary(topic);
    json["offsets"] = std::move(offsets);
    json["cursors"] = std::move(floors);
    print(json.dump(-1, ' ', true) + '\n');
    return;
  }
  print_table(queue_rows);
  if (!cursors.empty()) print_table(cursor_rows);
}

void topic_delete(const Globals& globals, const TopicArguments& arguments) {
  Store store = open_store(globals, Create::no);
  const Topic topic = must(store.topic(arguments.name));
  const std::string what =
      fmt::format("topic \"{}\" and its {}", topic.name, count_of(messages_in(topic), "message"));
  if (!arguments.yes) confirm(fmt::format("Delete {}?", what));
  must(store.delete_topic(topic.name));
  complain("deleted " + what);
}

}  // namespace spool::cli
