#include "broker/attempts.h"

#include <bit>
#include <charconv>

#include "io/bytes.h"

namespace spool::broker {
namespace {

// It doubles from here, so that it is written a few times in a group's life.
constexpr uint64_t kLeastExposure = 8;

}  // namespace

Result<void> Attempts::load(const Store& store) {
  tried_.clear();
  SPOOL_ASSIGN(const auto entries, store.scan(names_.attempts_prefix));
  for (const auto& [name, value] : entries) {
    uint64_t position = 0;
    std::from_chars(name.data() + names_.attempts_prefix.size(), name.data() + name.size(),
                    position);
    io::Decoder in(value);
    in.text();
    tried_[position] = {static_cast<uint32_t>(in.number()),
                        Timestamp(std::chrono::milliseconds(in.number())), in.number() != 0};
  }
  if (standing_) return {};
  SPOOL_ASSIGN(const auto exposure, store.get(names_.exposure_key));
  exposure_ = suspects_left_ = io::Decoder(exposure.value_or("")).number();
  standing_ = true;
  expose(1);
  return {};
}

Result<void> Attempts::erase_all(const Store& store, Batch& batch, std::string_view prefix,
                                 std::optional<std::string_view> topic) {
  SPOOL_ASSIGN(const auto entries, store.scan(prefix));
  for (const auto& [name, value] : entries) {
    if (!topic || io::Decoder(value).text() == *topic) batch.erase(name);
  }
  return {};
}

Result<void> Attempts::record(std::string_view topic, uint64_t position, const Tried& tried) {
  std::string value;
  io::Encoder out(value);
  out.text(topic);
  out.number(tried.attempts);
  out.number(static_cast<uint64_t>(tried.due.time_since_epoch().count()));
  out.number(tried.running ? 1 : 0);
  Batch batch;
  batch.put(key(position), value);
  SPOOL_TRY(journal_.commit(batch));
  tried_[position] = tried;
  return {};
}

Result<void> Attempts::record_exposure(uint64_t messages) {
  std::string value;
  io::Encoder(value).number(messages);
  Batch batch;
  batch.put(names_.exposure_key, value);
  return journal_.commit(batch);
}

// If the store refuses, messages go out all the same: a full disk must not stop those who read.
void Attempts::raise_exposure(uint64_t messages) {
  const uint64_t raised = std::bit_ceil(std::max(messages, kLeastExposure));
  if (record_exposure(raised) && journal_.last()->wait()) exposure_ = raised;
}

void Attempts::suspect_taken() {
  // The next delivery records afresh, so that one burst does not weigh on every later crash.
  if (suspects_left_ == 1) exposure_ = 0;
  if (suspects_left_ != 0) --suspects_left_;
}

void Attempts::stand_down(bool suspects_remain) {
  if (!std::exchange(standing_, false)) return;
  if (suspects_remain && suspects_left_ != 0) {
    (void)record_exposure(suspects_left_);  // If not, the higher one stays.
  } else {
    journal_.erase(names_.exposure_key);
  }
}

}  // namespace spool::broker
