#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "spool/message.h"
#include "spool/outbox.h"
#include "spool/result.h"

namespace spool {
namespace broker {
struct Chunk;
}  // namespace broker

// A message as a group sees it: as it was first stored, however often it has been retried. It owns
// what its accessors return, and may outlive the broker.
class Received {
 public:
  std::string_view body() const { return view_->body(); }
  std::string_view tag() const { return view_->tag(); }
  std::string_view key() const { return view_->key(); }
  std::vector<std::string_view> lookup_keys() const { return view_->lookup_keys(); }
  std::vector<Property> properties() const { return view_->properties(); }
  std::optional<std::string_view> property(std::string_view name) const {
    return view_->property(name);
  }
  std::string_view id() const;

  std::string_view topic() const;
  uint32_t queue() const;
  uint64_t offset() const;
  Timestamp timestamp() const;

 protected:
  Received(std::shared_ptr<const broker::Chunk> chunk, const MessageView* view)
      : chunk_(std::move(chunk)), view_(view) {}

  std::shared_ptr<const broker::Chunk> chunk_;
  const MessageView* view_;
};

class DeadLetter : public Received {
 public:
  uint64_t number() const { return view_->offset(); }  // Names it within its group.
  Timestamp died() const { return view_->timestamp(); }
  uint32_t attempts() const;
  std::string_view error() const;  // The last, cut to `kMaxErrorBytes`.

 private:
  friend struct broker::Access;
  using Received::Received;
};
inline constexpr size_t kMaxErrorBytes = 1024;

// How a delivery ends.
struct Verdict {
  enum class Kind {
    ack,          // Done. What was staged commits with it; any other verdict drops that.
    retry,        // Failed. It returns after the backoff, or is a dead letter if out of retries.
    dead_letter,  // Failed for good.
    release,      // Not tried. It returns, and the attempt does not count.
  };
  Kind kind = Kind::ack;
  std::string error{};
  std::optional<std::chrono::milliseconds> delay{};  // In place of the backoff, or for a release.
};

// Told that a verdict is on stable storage, or why not. Runs as a ticket's callback does.
using Settled = std::function<void(Result<void>)>;

// A message that one member has on lease until it settles it, leaves, or the lease runs out. After
// that, settling it is `Errc::conflict`. It may be moved to another thread and settled there; in a
// handler, moving it away starts its lease and leaves the settling to the new owner.
class Delivery : public Received {
 public:
  uint32_t attempt() const { return attempt_; }  // From 1.

  // Staged, to commit in one step with the acknowledgement.
  [[nodiscard]] Result<void> send(std::string_view topic, const Message& message,
                                  const Route& route = {});
  [[nodiscard]] Result<void> cancel(std::string_view topic, std::string_view id);

  // These return once the verdict is on stable storage; inside its handler, at once.
  [[nodiscard]] Result<void> ack();
  [[nodiscard]] Result<void> retry(std::string error = {},
                                   std::optional<std::chrono::milliseconds> delay = {});
  [[nodiscard]] Result<void> dead_letter(std::string error);
  [[nodiscard]] Result<void> release();

  // Returns without waiting for the flush. If it fails, `settled` is not called.
  [[nodiscard]] Result<void> settle_async(const Verdict& verdict, Settled settled = {});

  // Starts the lease afresh.
  [[nodiscard]] Result<void> renew();

 private:
  friend struct broker::Access;
  using Received::Received;
  Result<void> settle(const Verdict& verdict);
  Result<Outbox*> staging();

  uint64_t lease_ = 0;
  uint32_t attempt_ = 0;
  bool settled_ = false;
  const Delivery* handled_at_ = nullptr;  // Where its handler was given it.
  std::unique_ptr<Outbox> staged_;
};

}  // namespace spool
