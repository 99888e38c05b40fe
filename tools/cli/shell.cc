#include "cli/shell.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <vector>

#include "cli/command.h"

namespace spool::cli {
namespace {

constexpr size_t kTailBytes = kMaxErrorBytes - 64;  // Leaves room for the status.

[[noreturn]] void cannot_run(int number) {
  raise(Errc::io, "cannot run the command: " + std::generic_category().message(number));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {
    if (number < 0) cannot_run(errno);
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }

  int get() const { return number_; }

 private:
  int number_;
};

// Leaves the file's offset at 0.
void fill(const Descriptor& file, std::string_view bytes) {
  for (size_t at = 0; at < bytes.size();) {
    const ssize_t wrote =
        pwrite(file.get(), bytes.data() + at, bytes.size() - at, static_cast<off_t>(at));
    if (wrote < 0) cannot_run(errno);
    at += static_cast<size_t>(wrote);
  }
}

std::vector<std::string> environment_with(const Variables& variables) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!variables.contains(text.substr(0, text.find('=')))) entries.emplace_back(text);
  }
  for (const auto& [name, value] : variables) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& texts) {
  std::vector<char*> pointers(texts.size() + 1);
  for (size_t i = 0; i < texts.size(); ++i) pointers[i] = texts[i].data();
  return pointers;
}

// Returns an error number, or 0.
int spawn(pid_t& child, const std::string& command, const Variables& variables,
          const Descriptor& input, const Descriptor& errors) {
  std::vector<std::string> words{"sh", "-c", "--", command};
  std::vector<std::string> environment = environment_with(variables);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&files, errors.get(), STDERR_FILENO);

  // Undoes `watch_signals`.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  sigaddset(&signals, SIGXFSZ);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  const int number = posix_spawn(&child, "/bin/sh", &files, &attributes, pointers_to(words).data(),
                                 pointers_to(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return number;
}

// Passes on what comes within the timeout, and keeps its end. False once the pipe is closed.
bool relay(const Descriptor& errors, int timeout_ms, std::string& tail) {
  pollfd watched{errors.get(), POLLIN, 0};
  if (poll(&watched, 1, timeout_ms) <= 0) return true;
  std::array<char, size_t{64} << 10> bytes;  // All that a pipe holds.
  const ssize_t got = ::read(errors.get(), bytes.data(), bytes.size());
  if (got <= 0) return false;
  (void)std::fwrite(bytes.data(), 1, static_cast<size_t>(got), stderr);
  tail.append(bytes.data(), static_cast<size_t>(got));
  tail.erase(0, tail.size() - std::min(tail.size(), kTailBytes));
  return true;
}

// Does not wait for the pipe to close, since the command may have left something running.
int await_exit(pid_t child, const Descriptor& errors, std::string& tail) {
  constexpr int kCheckEveryMs = 50;
  int status = 0;
  for (pid_t ended = 0; ended != child;) {
    ended = waitpid(child, &status, relay(errors, kCheckEveryMs, tail) ? WNOHANG : 0);
    if (ended < 0 && errno != EINTR) cannot_run(errno);
  }
  relay(errors, 0, tail);
  return status;
}

}  // namespace

std::optional<ShellFailure> run_shell(const std::string& command, std::string_view input,
                                      const Variables& variables) {
  // A file rather than a pipe, so that it does not matter how much of it the command reads.
  const Descriptor file(memfd_create("spool-input", MFD_CLOEXEC));
  fill(file, input);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) cannot_run(errno);
  const Descriptor errors(ends[0]);
  pid_t child = 0;
  const int refusal = spawn(child, command, variables, file, Descriptor(ends[1]));
  // This one is the message's fault, and must not stop the others.
  if (refusal == E2BIG) return ShellFailure{"its variables do not fit in the environment"};
  if (refusal != 0) cannot_run(refusal);

  std::string tail;
  const int status = await_exit(child, errors, tail);
  if (status == 0) return std::nullopt;
  tail.erase(tail.find_last_not_of("\r\n") + 1);
  const std::string ending = WIFSIGNALED(status)
                                 ? fmt::format("killed by signal {}", WTERMSIG(status))
                                 : fmt::format("exit status {}", WEXITSTATUS(status));
  constexpr int kSignalStatus = 128;  // The shell's way to say that its own child was killed.
  return ShellFailure{tail.empty() ? ending : fmt::format("{}: {}", ending, tail),
                      WIFSIGNALED(status) || WEXITSTATUS(status) > kSignalStatus};
}

}  // namespace spool::cli
