#include "log/record.h"

#include <array>

namespace spool::log {
namespace {

size_t text_bytes(std::string_view text) {
  return io::Encoder::number_bytes(text.size()) + text.size();
}

size_t extras_bytes(const Message& message) {
  size_t bytes = properties_bytes(message);
  for (const std::string_view text : {message.id, message.annotation}) {
    if (!text.empty()) bytes += 1 + text_bytes(text);
  }
  return bytes;
}

void put_common(char* header, size_t size, uint8_t flags, uint32_t topic, uint32_t queue) {
  io::store<uint32_t>(header + 4, static_cast<uint32_t>(size));
  io::store<uint32_t>(header + 8, flags | (queue << 8));
  set_topic(header, topic);
}

uint32_t checksum(Record record, uint64_t seed) {
  return static_cast<uint32_t>(io::hash({record.data() + 4, record.size() - 4}, seed));
}

bool well_formed(Record record) {
  if (record.is_change()) {
    return record.type() > RecordType::message && record.type() <= RecordType::delay_levels &&
           record.size() >= kChangeHeaderBytes + io::load<uint16_t>(record.data() + 32);
  }
  const size_t tag_and_key =
      size_t{io::load<uint8_t>(record.data() + 23)} + io::load<uint16_t>(record.data() + 30);
  if (kMessageHeaderBytes + tag_and_key > record.size()) return false;
  if (!record.has_extras()) return true;
  io::Decoder in(record.after_key());
  const std::string_view extras = in.text();
  return in.ok() && for_each_extra(extras, [](Extra, std::string_view, std::string_view) {});
}

}  // namespace

Change Record::change() const {
  const std::string_view name(at_ + kChangeHeaderBytes, io::load<uint16_t>(at_ + 32));
  return {.type = type(),
          .topic = topic(),
          .queue = queue(),
          .first = io::load<uint64_t>(at_ + 16),
          .second = io::load<uint64_t>(at_ + 24),
          .name = name,
          .value = {name.end(), at_ + size()}};
}

std::string_view Record::extra(Extra kind) const {
  std::string_view found;
  for_each_extra(extras(), [&](Extra candidate, std::string_view text, std::string_view) {
    if (candidate == kind && found.empty()) found = text;
  });
  return found;
}

size_t properties_bytes(const Message& message) {
  size_t bytes = 0;
  for (const std::string_view key : message.lookup_keys) bytes += 1 + text_bytes(key);
  for (const auto& [name, value] : message.properties) {
    bytes += 1 + text_bytes(name) + text_bytes(value);
  }
  return bytes;
}

size_t message_bytes(const Message& message) {
  const size_t extras = extras_bytes(message);
  return kMessageHeaderBytes + message.tag.size() + message.key.size() +
         (extras == 0 ? 0 : io::Encoder::number_bytes(extras) + extras) + message.body.size();
}

void encode_message_head(std::string& out, uint32_t topic, uint32_t queue, const Message& message) {
  const size_t extras = extras_bytes(message);
  const size_t size = message_bytes(message);
  const auto type = static_cast<uint8_t>(RecordType::message);
  std::array<char, kMessageHeaderBytes> header{};
  put_common(header.data(), size, extras == 0 ? type : type | Record::kHasExtras, topic, queue);
  io::store<uint8_t>(&header[23], static_cast<uint8_t>(message.tag.size()));
  io::store<uint16_t>(&header[30], static_cast<uint16_t>(message.key.size()));
  out.append(header.data(), header.size());
  if (!message.tag.empty()) out += message.tag;
  if (!message.key.empty()) out += message.key;
  if (extras == 0) return;

  io::Encoder encoder(out);
  encoder.number(extras);
  const auto add = [&encoder](Extra kind, std::string_view text) {
    if (text.empty()) return;
    encoder.fixed<Extra>(kind);
    encoder.text(text);
  };
  add(Extra::id, message.id);
  add(Extra::annotation, message.annotation);
  for (const std::string_view key : message.lookup_keys) add(Extra::lookup_key, key);
  for (const auto& [name, value] : message.properties) {
    add(Extra::property, name);
    encoder.text(value);
  }
}

void encode_change(std::string& out, const Change& change) {
  std::array<char, kChangeHeaderBytes> header{};
  put_common(header.data(), header.size() + change.name.size() + change.value.size(),
             static_cast<uint8_t>(change.type), change.topic, change.queue);
  io::store<uint64_t>(&header[16], change.first);
  io::store<uint64_t>(&header[24], change.second);
  io::store<uint16_t>(&header[32], static_cast<uint16_t>(change.name.size()));
  out.append(header.data(), header.size()).append(change.name).append(change.value);
}

void set_checksum(char* record, uint64_t seed) {
  io::store<uint32_t>(record, checksum(Record(record), seed));
}

std::optional<Record> verify_record(std::string_view bytes, uint64_t seed) {
  if (bytes.size() < kMessageHeaderBytes) return std::nullopt;
  const Record record(bytes.data());
  if (record.size() < (record.is_change() ? kChangeHeaderBytes : kMessageHeaderBytes) ||
      record.size() > bytes.size() || io::load<uint32_t>(bytes.data()) != checksum(record, seed) ||
      !well_formed(record)) {
    return std::nullopt;
  }
  return record;
}

size_t verify_records(std::string_view bytes, uint64_t seed) {
  size_t valid = 0;
  while (const auto record = verify_record(bytes.substr(valid), seed + valid)) {
    valid += record->size();
  }
  return valid;
}

}  // namespace spool::log
