#include "store/releaser.h"

#include <algorithm>

#include "io/error.h"
#include "store/checks.h"
#include "store/timer_records.h"

namespace spool::store {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxTimersPerBatch = 2048;
constexpr size_t kBatchBytes = size_t{1} << 20;

// While timers are pending the thread looks up this often, so as to notice a step of the clock, to
// try again after a failure, and to have the next records read from the disk in time.
constexpr std::chrono::milliseconds kLongestSleep = 500ms;
constexpr uint64_t kPrefetchMs = 1000;

}  // namespace

// A batch of releases as it is put together.
class Releaser::Release {
 public:
  explicit Release(const Ledger& ledger) : ledger_(ledger) {}

  static size_t bytes_for(log::Record timer) {
    return log::kChangeHeaderBytes + timer.id().size() + timer.size();
  }

  void add(log::Record timer, uint64_t position) {
    const std::optional<uint32_t> topic = topic_index(timer.topic());
    log::encode_change(records_,
                       {topic ? log::RecordType::release_timer : log::RecordType::cancel_timer,
                        timer.topic(), 0, timer.due_ms(), position, timer.id()});
    positions.push_back(position);
    if (!topic) return;
    const size_t at = records_.size();
    records_.append(timer.data(), timer.size());
    log::set_type(&records_[at], log::RecordType::message);
    log::set_topic(&records_[at], *topic);
    ++messages_;
  }

  size_t bytes() const { return records_.size(); }
  Submission submission() {
    return {.records = records_,
            .topics = topics_,
            .messages = messages_,
            .finishes_messages = true,
            .topic_ids = topic_ids_};
  }

  std::vector<uint64_t> positions;

 private:
  // Nothing if the topic was deleted.
  std::optional<uint32_t> topic_index(uint32_t id) {
    const auto [known, fresh] = indexes_.try_emplace(id);
    if (!fresh) return known->second;
    ledger_.inspect([&](const State& state) {
      const TopicState* const topic = state.topic(id);
      if (topic == nullptr) return;
      indexes_[id] = static_cast<uint32_t>(topics_.size());
      topics_.push_back(topic->name);
      topic_ids_.push_back(id);
    });
    return known->second;
  }

  const Ledger& ledger_;
  std::string records_;
  std::vector<std::string> topics_;
  std::vector<uint32_t> topic_ids_;
  std::unordered_map<uint32_t, std::optional<uint32_t>> indexes_;
  size_t messages_ = 0;
};

Releaser::Releaser(Ledger& ledger, Resolver& resolver, log::Reader& reader,
                   Completions& completions, Clock& clock, size_t max_batch_bytes)
    : ledger_(ledger),
      resolver_(resolver),
      reader_(reader),
      completions_(completions),
      clock_(clock),
      max_batch_bytes_(max_batch_bytes),
      opened_ms_(now_ms()) {
  caught_up_ = ledger_.inspect([](const State& state) {
    return std::ranges::all_of(state.topics(),
                               [](const auto& topic) { return topic.second.timers == 0; });
  });
}

uint64_t Releaser::now_ms() const {
  return static_cast<uint64_t>(std::max(clock_.now(), Timestamp()).time_since_epoch().count());
}

void Releaser::start() {
  worker_.start("spool-release", clock_, [this] { return step(); });
}

void Releaser::notice() {
  if (ledger_.schedule().take_earliest_added() < planned_ms_) worker_.wake();
}

Instant Releaser::step() {
  planned_ms_ = UINT64_MAX;
  const Instant began = clock_.monotonic();  // Read first, so that a sleep errs on the short side.
  const uint64_t now = now_ms();
  const Result<uint64_t> next_ms = release_some(now);
  const std::lock_guard lock(releasing_);
  if (!std::exchange(failing_, !next_ms) && !next_ms) {
    completions_.log(LogLevel::warning,
                     concat("timers cannot be released now: ", next_ms.error().message));
  }
  if (!next_ms) return began + kLongestSleep;
  if (*next_ms == UINT64_MAX) return Instant::max();
  prefetch(now);
  if (*next_ms <= now) return Instant::min();
  planned_ms_ = *next_ms;
  return began + std::min(std::chrono::milliseconds(*next_ms - now), kLongestSleep);
}

void Releaser::prefetch(uint64_t now) {
  constexpr size_t kMaxTimers = 4 * kMaxTimersPerBatch;
  const delay::Key horizon{now + kPrefetchMs, 0};
  if (prefetched_ > horizon) prefetched_ = {};  // The clock stepped back.
  if (prefetched_.major + (kPrefetchMs / 4) > horizon.major) return;
  const auto soon = ledger_.schedule().scan(prefetched_, horizon, kMaxTimers);
  if (!soon) return;
  prefetch_timers(reader_, soon->entries);
  prefetched_ = soon->rest.value_or(horizon);
}

void Releaser::set_aside(uint64_t position, const Error& why) {
  set_aside_.insert(position);
  completions_.log(LogLevel::error,
                   concat("the timer at log position ", position, " stays pending: ", why.message));
}

Result<uint64_t> Releaser::release_some(uint64_t until_ms) {
  const std::lock_guard releasing(releasing_);
  Resolver::Lock lock = resolver_.lock();
  SPOOL_ASSIGN(std::vector<delay::Entry> due,
               ledger_.schedule().front(until_ms, kMaxTimersPerBatch + set_aside_.size()));
  // One that is not due stays even if set aside: it says when to look for those behind it.
  std::erase_if(due, [&](const delay::Entry& entry) {
    return entry.key.major <= until_ms && set_aside_.contains(entry.key.position);
  });
  if (due.empty()) return UINT64_MAX;
  if (due.front().key.major > until_ms) return due.front().key.major;
  if (due.back().key.major > until_ms) due.pop_back();
  keep_within(due, kBatchBytes);

  const TimerRecords timers = fetch_timers(reader_, due);
  Release release(ledger_);
  for (size_t i = 0; i < due.size(); ++i) {
    const uint64_t position = due[i].key.position;
    if (resolver_.ended(lock, position)) continue;
    const Result<log::Record>& timer = timers.records[i];
    if (!timer && timer.error().code != Errc::corrupt) return fail(timer.error());
    // It can be too large if it was stored under a larger budget.
    const Result<void> fit = timer.and_then([&](log::Record record) {
      return check_size("batch that releases it", Release::bytes_for(record), max_batch_bytes_);
    });
    if (!fit) {
      set_aside(position, fit.error());
    } else if (release.bytes() + Release::bytes_for(*timer) <= max_batch_bytes_) {
      release.add(*timer, position);
    } else {
      break;
    }
  }

  // Even an empty batch is of use: once it is flushed, so are the cancellations in its way.
  auto accepted = resolver_.submit_endings(lock, release.submission(), release.positions);
  if (!accepted && accepted.error().code == Errc::not_found) {  // A topic is being deleted.
    accepted = resolver_.submit_endings(lock, {}, {});
  }
  lock.unlock();
  SPOOL_TRY(accepted);
  SPOOL_TRY(completions_.wait(accepted->group, accepted->location.end()));
  return 0;
}

Result<void> Releaser::release_until(uint64_t until_ms) {
  while (true) {
    SPOOL_ASSIGN(const uint64_t next_ms, release_some(until_ms));
    if (next_ms > until_ms) return {};
  }
}

void Releaser::catch_up() {
  if (caught_up_) return;
  (void)release_until(std::min(opened_ms_, now_ms()));
  caught_up_ = true;
}

}  // namespace spool::store
