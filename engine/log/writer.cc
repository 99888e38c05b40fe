#include "log/writer.h"

#include <algorithm>

#include "io/error.h"
#include "io/process.h"
#include "io/write_queues.h"

namespace spool::log {
namespace {

using namespace std::chrono_literals;

constexpr unsigned kMaxWrites = 4;
static_assert(kMaxWrites + 2 <= WriteQueue::kDepth, "room for a flush and the witness");

// While the disk is busy, a group this large leaves without waiting for it.
constexpr size_t kEagerBytes = size_t{1} << 20;

constexpr auto kWitnessIdle = 100ms;

// The first write to an allocated block also has the file system log that it now holds data, which
// can double the time of a small flush. Writing zeros ahead pays that once for many blocks, but
// writes each block twice, so it is done only during a run of small groups.
constexpr size_t kZeroFillBytes = size_t{2} << 20;  // One huge page, so one piece for the device.
constexpr uint64_t kSmallGroupBytes = uint64_t{24} << 10;
constexpr auto kSmallGroupGap = 50ms;
constexpr unsigned kSmallGroupRun = 32;

}  // namespace

Writer::Writer(Config config)
    : directory_(config.directory),
      ring_(config.ring),
      clock_(config.clock),
      queue_(std::move(config.queue)),
      io_name_(queue_->name()),
      on_durable_(std::move(config.on_durable)),
      on_failure_(std::move(config.on_failure)),
      epoch_(io::random_id()),
      witness_(std::move(config.witness)),
      segment_(config.tail.segment ? std::make_shared<Segment>(std::move(*config.tail.segment))
                                   : nullptr),
      previous_epoch_(config.tail.epoch),
      submitted_(config.tail.position),
      durable_(config.tail.position),
      durable_segment_(segment_ ? segment_->base : 0),
      last_group_at_(clock_.monotonic()),
      zeros_(
          std::min<uint64_t>(kZeroFillBytes, io::round_up(config.segment_bytes / 8, kBlockBytes))),
      intake_(directory_, ring_, config.segment_bytes, durable_, segment_, [this] { help(); }),
      direct_(segment_ && segment_->file->direct()) {}

Result<void> Writer::begin_epoch() {
  auto lock = intake_.lock();
  SPOOL_TRY(intake_.await_room(lock, {}, true));
  const Intake::Reservation reservation = intake_.reserve(lock, 0, true);
  lock.unlock();
  publish(reservation);
  const std::lock_guard driving(driving_);
  if (failure_) return fail(*failure_);
  SPOOL_ASSERT(durable_ > reservation.position);
  return {};
}

void Writer::start() {
  intake_.start();
  thread_ = io::start_thread("spool-write", [this] { run(); });
}

void Writer::run() {
  while (true) {
    std::unique_lock driving(driving_);
    if (advance()) continue;
    // The kernel cancels a thread's requests when it exits.
    if (stopping_ && requests_ == 0) return;
    const std::optional<Instant> due = requests_ == 0 ? witness_due() : std::nullopt;
    timer_set_ = due.has_value();
    driving.unlock();
    queue_->wait(due ? std::optional(*due - clock_.monotonic()) : std::nullopt);
  }
}

Result<void> Writer::close() {
  intake_.refuse({Errc::closed, "the store is closed"});
  stopping_ = true;
  queue_->wake();
  if (thread_.joinable()) thread_.join();

  std::unique_lock driving(driving_);
  closing_ = true;
  while (requests_ > 0 || (!failure_ && (intake_.unflushed_bytes() > 0 || witness_due()))) {
    driving.unlock();
    help();
    driving.lock();
  }
  deliver();  // The last step may have failed with no request left to report it after.
  intake_.close();
  segment_.reset();
  witness_.reset();
  if (failure_) return fail(*failure_);
  return {};
}

void Writer::publish(const Intake::Reservation& reservation) {
  const bool wakes = Intake::publish(reservation);
  if (reservation.leads ? !write_here() : wakes) queue_->wake();
}

// Returns whether it left nothing for the writer's thread to do.
bool Writer::write_here() {
  const std::lock_guard driving(driving_);
  intake_.end_lead();
  if (!witness_ || !flights_.empty()) return false;
  zero_fill();
  const bool started = start_group(true);
  deliver();
  return started && timer_set_ && witness_->newest_segment() == durable_segment_ && intake_.rest();
}

bool Writer::step() {
  const bool allocated = intake_.step();
  const std::lock_guard driving(driving_);
  return advance() || allocated;
}

void Writer::help() {
  // Short, because another helping thread may take the completion that this one waits for.
  if (!step()) queue_->wait(1ms);
}

bool Writer::advance() {
  if (!witness_) return false;  // Closed.
  bool progressed = false;
  while (const auto completion = queue_->reap()) {
    finish(*completion);
    progressed = true;
  }
  // A queue that writes as it submits must not make finished groups wait for the next one.
  progressed |= deliver();
  progressed |= start_flush();
  progressed |= zero_fill();
  progressed |= start_group(false);
  progressed |= start_witness();
  return progressed;
}

bool Writer::start_group(bool here) {
  if (failure_ || writes_ == kMaxWrites) return false;
  const bool idle = flights_.empty();
  Group* const group = intake_.take(idle ? 0 : std::min(kEagerBytes, ring_.size() / 16));
  if (group == nullptr) return false;

  if (group->opens_segment) {
    if (auto named = directory_.name_spare(*group->segment); !named) {
      fail_with(named.error());
      return true;
    }
    intake_.spare_was_named();
    segment_ = group->segment;
    direct_ = segment_->file->direct();
    zeroed_until_ = 0;
  }

  const std::span<char> bytes(ring_.at(group->address), group->bytes());
  const Mark mark{static_cast<uint32_t>(group->record_bytes), epoch_,
                  std::exchange(previous_epoch_, epoch_), durable_};
  mark.encode(bytes.data(), directory_.store_id(), group->position);
  std::ranges::fill(bytes.subspan(Mark::kBytes + group->record_bytes), 0);

  const Instant now = clock_.monotonic();
  const bool small = bytes.size() <= kSmallGroupBytes && now - last_group_at_ <= kSmallGroupGap;
  small_groups_ = small ? std::min(small_groups_ + 1, kSmallGroupRun) : 0;
  last_group_at_ = now;

  submitted_ = group->end();
  flights_.push_back({group, Stage::writing, idle});
  ++writes_;
  issue({group->number, segment_->file.get(), group->position - segment_->base, bytes, idle}, here);
  return true;
}

// A flush covers only the writes that had finished when it began.
bool Writer::start_flush() {
  if (failure_ || flushing_) return false;
  const auto oldest = std::ranges::find(flights_, Stage::written, &Flight::stage);
  if (oldest == flights_.end()) return false;
  // Through the page cache, it could be told of that write's error in the write's place.
  if (!direct_ && flights_.front().flushes_itself && flights_.front().stage == Stage::writing)
    return false;
  const Segment* const segment = oldest->group->segment.get();
  for (Flight& flight : flights_) {
    if (flight.stage == Stage::written && flight.group->segment.get() == segment) {
      flight.stage = Stage::flushing;
    }
  }
  flushing_ = true;
  issue({.token = kFlush, .file = segment->file.get()}, false);
  return true;
}

// Between two groups, and waited for: a flush that runs beside it takes longer than both in turn.
bool Writer::zero_fill() {
  if (small_groups_ < kSmallGroupRun || !flights_.empty() || failure_ || stopping_) return false;
  const uint64_t from = std::max(zeroed_until_, submitted_);
  if (from >= std::min(submitted_ + kSmallGroupBytes, segment_->end())) return false;
  zeroed_until_ = std::min(from + zeros_.size(), segment_->end());
  issue({kZeroFill, segment_->file.get(), from - segment_->base,
         zeros_.span().first(zeroed_until_ - from), true},
        true);
  return true;
}

std::optional<Instant> Writer::witness_due() const {
  if (failure_ || witnessing_ || witness_->durable() == durable_) return std::nullopt;
  const bool rolled = witness_->newest_segment() != durable_segment_;
  return rolled || closing_ ? Instant::min() : last_group_at_ + kWitnessIdle;
}

bool Writer::start_witness() {
  const std::optional<Instant> due = witness_due();
  if (!due || *due > clock_.monotonic()) return false;
  WriteQueue::Request request = witness_->advance(durable_segment_, durable_);
  request.token = kWitness;
  witnessing_ = true;
  issue(request, false);
  return true;
}

void Writer::issue(const WriteQueue::Request& request, bool here) {
  ++requests_;
  if (request.token != kWitness) written_bytes_ += request.bytes.size();
  if (request.token != kWitness && (request.flush || request.bytes.empty())) ++flushes_;
  if (here) {
    finish({request.token, io::perform(request)});
  } else {
    queue_->submit(request);
  }
}

void Writer::finish(const WriteQueue::Completion& completion) {
  --requests_;
  if (!completion.result) fail_with(completion.result.error());
  // The kernel reports a file's error once, so after any failure a flush that succeeds proves
  // nothing. Only what was known durable by then is acknowledged.
  const bool trusted = !failure_;
  switch (completion.token) {
    case kWitness: witnessing_ = false; break;
    case kZeroFill: break;
    case kFlush:
      flushing_ = false;
      for (Flight& flight : flights_) {
        if (trusted && flight.stage == Stage::flushing) flight.stage = Stage::durable;
      }
      break;
    default:
      --writes_;
      Flight& flight = flights_.at(completion.token - flights_.front().group->number);
      if (trusted) flight.stage = flight.flushes_itself ? Stage::durable : Stage::written;
  }
}

bool Writer::deliver() {
  bool progressed = false;
  while (!flights_.empty() && flights_.front().stage == Stage::durable) {
    const Group& group = *flights_.front().group;
    durable_ = group.end();
    durable_segment_ = group.segment->base;
    directory_.note_epoch({group.position, epoch_});
    ring_.remember(group.position, group.address);
    // Before its callers hear, so that one who comes straight back finds the disk idle.
    if (flights_.size() == 1) intake_.rest();
    on_durable_(
        {group.position, epoch_, {ring_.at(group.address) + Mark::kBytes, group.record_bytes}},
        group.number);
    flights_.pop_front();
    intake_.release();
    progressed = true;
  }
  if (failure_ && !std::exchange(failure_reported_, true)) {
    on_failure_(*failure_);
    progressed = true;
  }
  return progressed;
}

// Nobody knows what a failed write or flush left on the disk, and writing past a hole would turn
// a torn tail into corruption. Only recovery can tell, so nothing more is written.
void Writer::fail_with(const Error& error) {
  if (failure_) return;
  failure_ = error;
  if (stopping_) return;
  intake_.refuse({Errc::needs_reopen,
                  concat("the store takes no commits until it is reopened: ", error.message)});
}

}  // namespace spool::log
