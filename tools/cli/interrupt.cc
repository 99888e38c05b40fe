#include "cli/interrupt.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <thread>

namespace spool::cli {

std::stop_source& interruption() {
  // Never destroyed: the watching thread outlives `main`.
  static auto* const source = new std::stop_source;
  return *source;
}

int interruption_descriptor() {
  static const int descriptor = eventfd(0, EFD_CLOEXEC);
  static const std::stop_callback ring(interruption().get_token(),
                                       [] { eventfd_write(descriptor, 1); });
  return descriptor;
}

void watch_signals() {
  (void)std::signal(SIGCHLD, SIG_DFL);  // If it came ignored, commands would leave no exit status.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  sigset_t watched;
  sigemptyset(&watched);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction inherited{};
    sigaction(number, nullptr, &inherited);
    if (inherited.sa_handler != SIG_IGN) sigaddset(&watched, number);  // As under nohup.
  }
  pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  std::thread([watched] {
    int number = 0;
    sigwait(&watched, &number);
    interruption().request_stop();
    sigwait(&watched, &number);
    _exit(128 + number);
  }).detach();
}

}  // namespace spool::cli
