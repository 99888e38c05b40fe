#include "log/intake.h"

#include <algorithm>

#include "io/error.h"

namespace spool::log {
namespace {

// Larger groups would hold up readers while they are applied, and gain nothing on the disk.
constexpr size_t kMaxGroupBytes = size_t{4} << 20;

// For each claim after the first: 512 commits.
constexpr uint64_t kMaxReserveBytes = uint64_t{2} << 20;

}  // namespace

Intake::Intake(Directory& directory, Ring& ring, uint64_t segment_bytes, uint64_t position,
               std::shared_ptr<Segment> segment, std::function<void()> help)
    : directory_(directory),
      ring_(ring),
      segment_bytes_(segment_bytes),
      first_position_(position),
      max_group_bytes_(std::clamp(ring.size() / 8, kBlockBytes, kMaxGroupBytes)),
      help_(std::move(help)),
      end_position_(position),
      segment_(std::move(segment)) {}

void Intake::start() {
  const Lock lock(mutex_);
  threaded_ = true;
  allocator_.start("spool-allocate", [this, populated = false]() mutable {
    if (!step()) return false;
    // A store this busy will go round its whole ring, and its producers need not take the faults.
    if (!std::exchange(populated, true)) ring_.populate();
    return true;
  });
}

size_t Intake::max_batch_bytes(size_t ring_bytes, uint64_t segment_bytes) {
  return std::min<uint64_t>(ring_bytes, segment_bytes - kBlockBytes) - Mark::kBytes;
}

// A group is contiguous both in its segment and in the ring.
Intake::Place Intake::place(Request request) const {
  const size_t bytes = request.bytes;
  const uint64_t segment_end = segment_ ? segment_->end() : 0;
  const uint64_t kept_back =
      static_cast<uint64_t>(request.claim) * std::min(segment_bytes_ / 16, kMaxReserveBytes);
  if (open_ != nullptr) {
    const uint64_t grown = group_bytes(open_->record_bytes + bytes);
    if (grown == open_->bytes() ||
        (grown <= max_group_bytes_ && open_->position + grown <= segment_end &&
         open_->address % ring_.size() + grown <= ring_.size())) {
      return {.joins = true,
              .needs_spare = open_->position + grown + kept_back > segment_end,
              .address = open_->address,
              .end_address = open_->address + grown};
    }
  }
  const uint64_t alone = group_bytes(bytes);
  const bool wraps = end_address_ % ring_.size() + alone > ring_.size();
  const uint64_t address = wraps ? io::round_up(end_address_, ring_.size()) : end_address_;
  return {.rolls = end_position_ + alone > segment_end,
          .needs_spare = end_position_ + alone + kept_back > segment_end,
          .address = address,
          .end_address = address + alone};
}

// Half the ring is kept for what readers at the tail have yet to see. A batch too large for the
// other half goes when it has the ring to itself.
bool Intake::fits(const Place& place) const {
  return (groups_.empty() || place.end_address - groups_.front().address <= ring_.size() / 2) &&
         (!place.needs_spare || spare_);
}

Result<void> Intake::await_room(Lock& lock, Request request, bool wait) {
  if (refusal_) return fail(*refusal_);
  const Place next = place(request);
  const bool line = serving_turn_ != next_turn_;
  if (!line && fits(next)) return {};
  if (wait) {
    auto outcome = wait_in_line(lock, request);
    ++serving_turn_;
    changed_.notify_all();
    return outcome;
  }
  if (next.needs_spare && !spare_) {
    want_spare();
    if (spare_error_) return fail(*spare_error_);
  }
  return fail(Errc::back_pressure, "the write buffer is full: the disk has yet to take ",
              end_position_ - (groups_.empty() ? end_position_ : groups_.front().position),
              " bytes", next.needs_spare && !spare_ ? " and allocate the next segment" : "");
}

Result<void> Intake::wait_in_line(Lock& lock, Request request) {
  const uint64_t turn = next_turn_++;
  const uint64_t attempts_before = spare_attempts_;
  while (true) {
    if (turn == serving_turn_) {
      if (refusal_) return fail(*refusal_);
      const Place next = place(request);
      if (fits(next)) return {};
      if (next.needs_spare && !spare_) {
        // Only a fresh failure counts, so commits resume by themselves once there is space.
        if (spare_error_ && spare_attempts_ != attempts_before) return fail(*spare_error_);
        want_spare();
      }
    }
    if (threaded_) {
      changed_.wait(lock);
    } else {
      lock.unlock();
      if (!step()) help_();
      lock.lock();
    }
  }
}

Intake::Reservation Intake::reserve(const Lock& lock, size_t bytes, bool may_lead) {
  const Place next = place({bytes});
  SPOOL_ASSERT(lock.owns_lock() && fits(next));
  const bool seals = !next.joins && open_ != nullptr;
  ring_.claim(next.end_address);
  if (!next.joins) open_group(next);

  Group& group = *open_;
  const uint64_t within = Mark::kBytes + group.record_bytes;
  group.record_bytes += bytes;
  group.filling.fetch_add(1, std::memory_order_relaxed);
  end_position_ = group.end();
  end_address_ = next.end_address;

  const bool wakes = wake_at_bytes_ != kNever && (seals || group.record_bytes >= wake_at_bytes_);
  const bool leads = may_lead && wake_at_bytes_ == 0;
  led_ = led_ || leads;
  if (wakes) wake_at_bytes_ = kNever;
  return {ring_.at(group.address) + within,
          group.position + within,
          group.number,
          &group,
          wakes,
          leads};
}

void Intake::open_group(const Place& place) {
  if (open_ != nullptr) seal();
  if (place.rolls) {
    SPOOL_ASSERT(spare_.has_value());
    segment_ = std::make_shared<Segment>(std::move(*spare_));
    spare_.reset();
    segment_->base = end_position_;
    end_position_ += kBlockBytes;
  }
  open_ = &groups_.emplace_back();
  open_->number = ++group_count_;
  open_->position = end_position_;
  open_->address = place.address;
  open_->segment = segment_;
  open_->opens_segment = place.rolls;

  // A busy store always has a spare; one opened to add a message does not pay for it.
  constexpr uint64_t kForesight = 8;
  if (!spare_ && !spare_error_ &&
      segment_->end() - end_position_ < kForesight * (end_position_ - first_position_)) {
    want_spare();
  }
}

void Intake::seal() {
  open_->filling.fetch_or(Group::kSealed, std::memory_order_relaxed);
  open_ = nullptr;
}

bool Intake::publish(const Reservation& reservation) {
  // The group may be gone as soon as this is done.
  const uint32_t before = reservation.group->filling.fetch_sub(1, std::memory_order_release);
  return reservation.wakes_writer || before == (Group::kSealed | 1);
}

void Intake::end_lead() {
  const Lock lock(mutex_);
  led_ = false;
}

Group* Intake::take(size_t min_bytes) {
  const Lock lock(mutex_);
  if (led_) return nullptr;
  Group* const next = taken_ < groups_.size() ? &groups_[taken_] : nullptr;
  if (next == nullptr || (next == open_ && next->record_bytes < min_bytes)) {
    wake_at_bytes_ = min_bytes;
    return nullptr;
  }
  wake_at_bytes_ = kNever;

  if (next == open_) seal();
  if (next->filling.load(std::memory_order_acquire) != Group::kSealed) return nullptr;
  ++taken_;
  return next;
}

bool Intake::rest() {
  const Lock lock(mutex_);
  if (taken_ < groups_.size()) return false;
  wake_at_bytes_ = 0;
  return true;
}

void Intake::release() {
  std::shared_ptr<Segment> finished;  // Closed after the lock is released.
  const Lock lock(mutex_);
  SPOOL_ASSERT(taken_ > 0);
  finished = std::move(groups_.front().segment);
  groups_.pop_front();
  --taken_;
  changed_.notify_all();
}

void Intake::want_spare() {
  if (!std::exchange(spare_wanted_, true)) allocator_.wake();
}

bool Intake::step() {
  Lock lock(mutex_);
  if (!spare_wanted_ || spare_name_taken_ || refusal_) return false;
  spare_name_taken_ = true;
  lock.unlock();
  auto made = directory_.make_spare(segment_bytes_);
  lock.lock();
  spare_wanted_ = false;
  spare_name_taken_ = made.has_value();
  ++spare_attempts_;
  if (made) {
    spare_ = std::move(*made);
    spare_error_.reset();
  } else {
    spare_error_ = made.error();
  }
  changed_.notify_all();
  return true;
}

void Intake::spare_was_named() {
  const Lock lock(mutex_);
  spare_name_taken_ = false;
  allocator_.wake();
}

void Intake::refuse(Error reason) {
  const Lock lock(mutex_);
  refusal_ = std::move(reason);
  changed_.notify_all();
}

void Intake::close() {
  allocator_.stop();
  const Lock lock(mutex_);
  SPOOL_ASSERT(refusal_.has_value());
  if (spare_) (void)directory_.remove_spare();  // The next open would, if this fails.
  spare_.reset();
  segment_.reset();
  // After a failed write, groups stay behind, and a producer may still be filling one.
  for (Group& group : groups_) group.segment.reset();
}

uint64_t Intake::unflushed_bytes() {
  const Lock lock(mutex_);
  return groups_.empty() ? 0 : end_position_ - groups_.front().position;
}

}  // namespace spool::log
