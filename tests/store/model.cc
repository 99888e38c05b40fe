#include "store/model.h"

#include <algorithm>
#include <set>

namespace spool::test {
namespace {

using std::to_string;

uint64_t mix(uint64_t digest, std::string_view bytes) {
  return Dice(digest ^ std::hash<std::string_view>()(bytes)).next();
}

uint64_t floor_of(const std::string& acks) { return std::min(acks.find('.'), acks.size()); }

void describe_queue(std::string& out, const Model::Messages& messages) {
  out +=
      "  " + to_string(messages.count) + " messages, digest " + to_string(messages.digest) + "\n";
}

void describe_cursor(std::string& out, const CursorState& state) {
  out += "  cursor " + state.cursor.name + "/" + to_string(state.cursor.queue.index) + " at " +
         to_string(state.floor);
  for (const auto& [begin, end] : state.acked) out += " " + to_string(begin) + "-" + to_string(end);
  out += "\n";
}

void describe_entry(std::string& out, const std::string& key, const std::string& value) {
  out.append(key).append(" = ").append(value).append("\n");
}

Result<Model::Messages> read_queue(const Store& store, const Queue& queue, uint64_t end) {
  Model::Messages messages;
  while (messages.count < end) {
    const auto page = store.read(queue, messages.count, {.max_messages = 50});
    if (!page) return tl::make_unexpected(page.error());
    if (page->empty()) break;
    for (const MessageView& view : *page) {
      if (view.offset() != messages.count) messages.digest = 0;
      messages.add({view.body(), view.tag(), view.key(), view.lookup_keys(), view.properties()},
                   view.timestamp());
    }
  }
  return messages;
}

// Adds valid changes to a batch, and makes each of them to the model too.
class Author {
 public:
  Author(Dice& dice, const Model& before, Timestamp now, size_t max_body_bytes)
      : dice_(dice), before_(before), now_(now), body_bytes_left_(max_body_bytes) {
    out_.after = before;
  }

  Proposal write() && {
    if (dice_.one_in(4)) expect();
    for (uint64_t left = dice_.pick<uint64_t>({0, 1, 1, 1, 2, 3, 8}); left > 0; --left) change();
    if (dice_.one_in(5)) identify();
    return std::move(out_);
  }

 private:
  std::string any(const char* prefix, uint64_t count) {
    return prefix + to_string(dice_.below(count));
  }

  void change() {
    const uint64_t kind = dice_.below(100);
    if (kind < 12) return change_table();
    const std::string name = any("topic", 3);
    if (deleted_.contains(name)) return;
    const bool exists = out_.after.topics.contains(name);
    Model::Topic& topic = out_.after.topics[name];
    if (!exists || kind < 14) {
      const auto queues = static_cast<uint32_t>(1 + dice_.below(2));
      out_.batch.create_topic(name, queues);
      if (!exists) topic.queues.resize(queues);
    } else if (kind < 15) {
      topic.queues.resize(topic.queues.size() + dice_.below(2));
      out_.batch.grow_topic(name, static_cast<uint32_t>(topic.queues.size()));
    } else if (kind < 16 && dice_.one_in(2)) {
      out_.batch.delete_topic(name);
      out_.after.topics.erase(name);
      deleted_.insert(name);
    } else {
      const Queue queue{name, static_cast<uint32_t>(dice_.below(topic.queues.size()))};
      if (kind < 40) return change_cursor(topic, {any("cursor", 2), queue});
      for (uint64_t left = kind < 44 ? 12 : 1; left > 0; --left) append(topic, queue);
    }
  }

  void append(Model::Topic& topic, const Queue& queue) {
    if (out_.batch.messages() == 24) return;
    const size_t most = dice_.pick<size_t>({0, 20, 20, 20, 200, 200, 3000, SIZE_MAX});
    const size_t bytes = dice_.below(std::min(most, body_bytes_left_) + 1);
    body_bytes_left_ -= bytes;
    // Bodies of zeros look like space that was never written.
    std::string body(bytes, '\0');
    if (!dice_.one_in(8)) {
      for (size_t at = 0; at < bytes; at += 61) body[at] = static_cast<char>(dice_.next() | 1);
    }
    const std::string text = any("text", 1000);
    Message message{.body = body, .tag = dice_.pick<const char*>({"", "red", "green"})};
    if (dice_.one_in(3)) message.key = text;
    if (dice_.one_in(6)) message.lookup_keys = {text, "second"};
    if (dice_.one_in(6)) message.properties = {{"name", text}, {"empty", ""}};
    out_.batch.append(queue, message);
    out_.offsets.push_back(topic.queues[queue.index].count);
    topic.queues[queue.index].add(message, now_);
  }

  // A cursor may name only what the queue held before the batch.
  uint64_t any_offset(const Queue& queue) {
    const auto topic = before_.topics.find(queue.topic);
    if (topic == before_.topics.end() || queue.index >= topic->second.queues.size()) return 0;
    return dice_.below(topic->second.queues[queue.index].count + 1);
  }

  void change_cursor(Model::Topic& topic, const Cursor& cursor) {
    const Model::CursorKey key(cursor.name, cursor.queue.index);
    const uint64_t offset = any_offset(cursor.queue);
    const uint64_t kind = dice_.below(12);
    if (!topic.cursors.contains(key) || kind == 0) {
      out_.batch.create_cursor(cursor, offset);
      topic.cursors.try_emplace(key, offset, 'x');
    } else if (kind == 1) {
      out_.batch.delete_cursor(cursor);
      topic.cursors.erase(key);
    } else if (kind == 2) {
      out_.batch.reset_cursor(cursor, offset);
      topic.cursors[key].assign(offset, 'x');
    } else {
      const uint64_t count = dice_.below(std::min<uint64_t>(offset, 5) + 1);
      out_.batch.ack(cursor, {offset - count, offset});
      std::string& acks = topic.cursors[key];
      acks.resize(std::max<uint64_t>(acks.size(), offset), '.');
      acks.replace(offset - count, count, count, 'x');
    }
  }

  void change_table() {
    const std::string key = any("key", 4);
    if (dice_.one_in(3)) {
      out_.batch.erase(key);
      out_.after.table.erase(key);
    } else {
      out_.batch.put(key, out_.after.table[key] = any("value", 1000));
    }
  }

  void expect() {
    out_.conflicts = dice_.one_in(4);
    const auto topic = before_.topics.find(any("topic", 3));
    if (topic != before_.topics.end() && !topic->second.cursors.empty()) {
      const auto& [key, acks] = *topic->second.cursors.begin();
      out_.batch.expect_floor({key.first, {topic->first, key.second}},
                              floor_of(acks) + (out_.conflicts ? 1 : 0));
      return;
    }
    const std::string key = any("key", 4);
    std::optional<std::string_view> value;
    if (before_.table.contains(key)) value = before_.table.at(key);
    out_.batch.expect_value(key, out_.conflicts ? "never stored" : value);
  }

  void identify() {
    const std::string name = any("client", 2);
    Model::Client& client = out_.after.clients[name];
    if (client.sequence != 0 && dice_.one_in(3)) {
      out_.duplicate = true;
      out_.conflicts = false;  // The first outcome stands, whatever this batch holds.
      out_.offsets = client.offsets;
    } else {
      client = {client.sequence + 1 + dice_.below(3), out_.offsets};
      // No call lists the clients, so this is what shows whether the batch outlasted a crash.
      out_.batch.put(name, out_.after.table[name] = to_string(client.sequence));
    }
    out_.batch.identify(name, client.sequence);
  }

  Dice& dice_;
  const Model& before_;
  const Timestamp now_;
  size_t body_bytes_left_;
  std::set<std::string> deleted_;
  Proposal out_;
};

}  // namespace

void Model::Messages::add(const Message& message, Timestamp time) {
  ++count;
  digest += static_cast<uint64_t>(time.time_since_epoch().count());
  digest = mix(mix(mix(digest, message.body), message.tag), message.key);
  for (const std::string_view key : message.lookup_keys) digest = mix(digest, key);
  for (const auto& [name, value] : message.properties) digest = mix(mix(digest, name), value);
}

std::string describe(const Model& model) {
  std::string out;
  for (const auto& [name, topic] : model.topics) {
    out += name + "\n";
    for (const Model::Messages& messages : topic.queues) describe_queue(out, messages);
    for (const auto& [key, acks] : topic.cursors) {
      CursorState state{{key.first, {name, key.second}}, floor_of(acks)};
      for (size_t begin = acks.find('x', state.floor); begin != std::string::npos;) {
        state.acked.push_back({begin, std::min(acks.find('.', begin), acks.size())});
        begin = acks.find('x', state.acked.back().end);
      }
      describe_cursor(out, state);
    }
  }
  for (const auto& [key, value] : model.table) describe_entry(out, key, value);
  return out;
}

Result<std::string> describe(const Store& store) {
  std::string out;
  for (const Topic& topic : must(store.topics())) {
    out += topic.name + "\n";
    for (uint32_t index = 0; index < topic.queues.size(); ++index) {
      const auto messages = read_queue(store, topic.queue(index), topic.queues[index].end);
      if (!messages) return tl::make_unexpected(messages.error());
      describe_queue(out, *messages);
    }
    for (const CursorState& state : must(store.cursors(topic.name))) describe_cursor(out, state);
  }
  for (const auto& [key, value] : must(store.scan(""))) describe_entry(out, key, value);
  return out;
}

Proposal propose(Dice& dice, const Model& before, Timestamp now, size_t max_body_bytes) {
  return Author(dice, before, now, max_body_bytes).write();
}

}  // namespace spool::test
