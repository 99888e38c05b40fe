#include "io/process.h"

#include <pthread.h>

#include <atomic>
#include <csignal>
#include <random>

namespace spool::io {
namespace {

std::atomic<uint64_t> forks{0};

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    sigfillset(&all);
    // A fault must still reach the host's crash handler.
    for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS})
      sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

ProcessStamp::ProcessStamp() : forks_(forks.load(std::memory_order_relaxed)) {
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { forks.fetch_add(1, std::memory_order_relaxed); });
}

bool ProcessStamp::forked() const { return forks_ != forks.load(std::memory_order_relaxed); }

void abandon(std::shared_ptr<const void> object) {
  struct Abandoned {
    std::shared_ptr<const void> object;
    Abandoned* next;
  };
  static std::atomic<Abandoned*> abandoned{nullptr};  // Reachable, for the sake of leak checkers.
  auto* const entry = new Abandoned{std::move(object), nullptr};
  entry->next = abandoned.exchange(entry);
}

std::thread start_thread(const char* name, std::function<void()> body) {
  const BlockedSignals inherited;
  return std::thread([name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

}  // namespace spool::io
