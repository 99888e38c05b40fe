#include "spool/message.h"

#include "index/tag_filter.h"
#include "log/record.h"
#include "spool/page.h"

namespace spool {

uint32_t queue_for_key(std::string_view key, uint32_t queues) {
  return queues == 0 ? 0 : static_cast<uint32_t>(io::hash(key) % queues);
}

Result<std::string> canonical_tags(std::string_view expression) {
  return index::TagFilter::parse(expression).map(&index::TagFilter::text);
}

MessageView::MessageView(const char* record, uint64_t position)
    : record_(record), position_(position) {
  const log::Record fields(record);
  offset_ = fields.is_timer() ? 0 : fields.offset();
  const std::string_view body = fields.body();
  body_at_ = static_cast<uint32_t>(body.data() - record);
  body_bytes_ = static_cast<uint32_t>(body.size());
  key_at_ = static_cast<uint16_t>(fields.key().data() - record);
  key_bytes_ = static_cast<uint16_t>(fields.key().size());
}

std::string_view MessageView::tag() const { return log::Record(record_).tag(); }

std::string_view MessageView::id() const { return log::Record(record_).id(); }
uint32_t MessageView::queue() const { return log::Record(record_).queue(); }

std::string_view MessageView::annotation() const {
  return log::Record(record_).extra(log::Extra::annotation);
}

std::optional<Timestamp> MessageView::due() const {
  const log::Record record(record_);
  if (!record.is_timer()) return std::nullopt;
  return Timestamp(std::chrono::milliseconds(record.due_ms()));
}

Timestamp MessageView::timestamp() const {
  return Timestamp(std::chrono::milliseconds(log::Record(record_).timestamp_ms()));
}

std::vector<std::string_view> MessageView::lookup_keys() const {
  std::vector<std::string_view> keys;
  log::for_each_extra(log::Record(record_).extras(),
                      [&](log::Extra kind, std::string_view key, std::string_view) {
                        if (kind == log::Extra::lookup_key) keys.push_back(key);
                      });
  return keys;
}

std::vector<Property> MessageView::properties() const {
  std::vector<Property> properties;
  log::for_each_extra(log::Record(record_).extras(),
                      [&](log::Extra kind, std::string_view name, std::string_view value) {
                        if (kind == log::Extra::property) properties.push_back({name, value});
                      });
  return properties;
}

std::optional<std::string_view> MessageView::property(std::string_view name) const {
  std::optional<std::string_view> found;
  log::for_each_extra(log::Record(record_).extras(),
                      [&](log::Extra kind, std::string_view candidate, std::string_view value) {
                        if (kind == log::Extra::property && candidate == name) found = value;
                      });
  return found;
}

}  // namespace spool
