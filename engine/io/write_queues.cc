#include "io/write_queues.h"

#include <liburing.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <system_error>

#include "io/error.h"
#include "io/system_file.h"

namespace spool::io {
namespace {

class PwriteQueue : public WriteQueue {
 public:
  PwriteQueue() = default;
  PwriteQueue(const PwriteQueue&) = delete;
  PwriteQueue& operator=(const PwriteQueue&) = delete;
  ~PwriteQueue() override {
    if (doorbell_ >= 0) close(doorbell_);
  }

  Result<void> open_doorbell() {
    doorbell_ = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (doorbell_ < 0) return fail_errno(errno, "create", "an eventfd");
    return {};
  }

  std::string_view name() const override { return "pwrite"; }

  void submit(const Request& request) override {
    finished_.push_back({request.token, perform(request)});
  }

  std::optional<Completion> reap() override {
    if (finished_.empty()) return std::nullopt;
    Completion first = std::move(finished_.front());
    finished_.pop_front();
    return first;
  }

  void wait(std::optional<std::chrono::nanoseconds> timeout) override { wait_with(-1, timeout); }
  void wake() override { eventfd_write(doorbell_, 1); }

 protected:
  // Also returns when `other` is readable; a negative one is ignored.
  void wait_with(int other, std::optional<std::chrono::nanoseconds> timeout) const {
    std::array<pollfd, 2> watched{{{doorbell_, POLLIN, 0}, {other, POLLIN, 0}}};
    const auto parts =
        std::lldiv(timeout ? std::max<long long>(timeout->count(), 0) : 0, 1'000'000'000);
    const timespec limit{.tv_sec = parts.quot, .tv_nsec = parts.rem};
    ppoll(watched.data(), watched.size(), timeout ? &limit : nullptr, nullptr);
    eventfd_t rings = 0;
    if (watched[0].revents != 0) eventfd_read(doorbell_, &rings);
  }

 private:
  int doorbell_ = -1;
  std::deque<Completion> finished_;
};

// No buffers are registered, so RLIMIT_MEMLOCK does not bound the write buffer.
class UringQueue final : public PwriteQueue {
 public:
  UringQueue() = default;
  UringQueue(const UringQueue&) = delete;
  UringQueue& operator=(const UringQueue&) = delete;
  ~UringQueue() override {
    SPOOL_ASSERT(std::ranges::none_of(slots_, [](const auto& slot) { return slot.has_value(); }));
    if (open_) io_uring_queue_exit(&ring_);
  }

  Result<void> open_ring() {
    io_uring_params parameters{};
    const int error = -io_uring_queue_init_params(kDepth, &ring_, &parameters);
    if (error != 0) {
      return fail(Errc::unsupported,
                  "io_uring was refused: ", std::generic_category().message(error),
                  error == EPERM ? " (by a seccomp profile such as Docker's, or by the sysctl "
                                   "kernel.io_uring_disabled)"
                                 : "");
    }
    open_ = true;
    if ((parameters.features & IORING_FEAT_NATIVE_WORKERS) == 0) {
      return fail(Errc::unsupported, "io_uring is too old: Spool needs that of Linux 5.12");
    }
    return {};
  }

  std::string_view name() const override { return "io_uring"; }

  void submit(const Request& request) override {
    const auto* file = dynamic_cast<const SystemFile*>(request.file);
    if (file == nullptr || broken_) return PwriteQueue::submit(request);

    auto* const slot = std::ranges::find_if(slots_, [](const auto& s) { return !s.has_value(); });
    io_uring_sqe* entry = io_uring_get_sqe(&ring_);
    SPOOL_ASSERT(slot != slots_.end() && entry != nullptr);
    if (request.bytes.empty()) {
      io_uring_prep_fsync(entry, file->descriptor(), IORING_FSYNC_DATASYNC);
    } else {
      io_uring_prep_write(entry, file->descriptor(), request.bytes.data(),
                          static_cast<unsigned>(request.bytes.size()), request.offset);
      entry->rw_flags = request.flush ? RWF_DSYNC : 0;
    }
    io_uring_sqe_set_data(entry, slot);

    int submitted = -EINTR;
    while (submitted == -EINTR) submitted = io_uring_submit(&ring_);
    if (submitted == 1) {
      *slot = request;
      return;
    }
    // The kernel did not take the entry. It stays in the ring, which must never submit again.
    broken_ = true;
    PwriteQueue::submit(request);
  }

  std::optional<Completion> reap() override {
    io_uring_cqe* entry = nullptr;
    while (io_uring_peek_cqe(&ring_, &entry) == 0) {
      auto& slot = *static_cast<std::optional<Request>*>(io_uring_cqe_get_data(entry));
      SPOOL_ASSERT(slot.has_value());
      Request request = *std::exchange(slot, std::nullopt);
      const int result = entry->res;
      io_uring_cqe_seen(&ring_, entry);

      if (result < 0 || (result == 0 && !request.bytes.empty())) {
        const char* action = request.bytes.empty() ? "flush" : "write";
        return Completion{request.token,
                          fail_errno(result < 0 ? -result : EIO, action, request.file->path())};
      }
      const auto wrote = static_cast<size_t>(result);
      if (wrote == request.bytes.size()) return Completion{request.token, {}};
      request.offset += wrote;
      request.bytes = request.bytes.subspan(wrote);
      submit(request);
    }
    return PwriteQueue::reap();
  }

  void wait(std::optional<std::chrono::nanoseconds> timeout) override {
    wait_with(ring_.ring_fd, timeout);
  }

 private:
  io_uring ring_{};
  bool open_ = false;
  bool broken_ = false;
  std::array<std::optional<Request>, kDepth> slots_;
};

}  // namespace

Result<void> perform(const WriteQueue::Request& request) {
  if (request.bytes.empty()) return request.file->flush();
  return request.file->write(request.offset, request.bytes, request.flush);
}

Result<std::unique_ptr<WriteQueue>> make_pwrite_queue() {
  auto queue = std::make_unique<PwriteQueue>();
  SPOOL_TRY(queue->open_doorbell());
  return queue;
}

Result<std::unique_ptr<WriteQueue>> make_uring_queue() {
  auto queue = std::make_unique<UringQueue>();
  SPOOL_TRY(queue->open_doorbell());
  SPOOL_TRY(queue->open_ring());
  return queue;
}

}  // namespace spool::io
