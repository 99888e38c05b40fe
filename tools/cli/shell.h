// Runs a user's command.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace spool::cli {

using Variables = std::map<std::string, std::string, std::less<>>;

struct ShellFailure {
  std::string error;  // How it ended, and the end of its standard error.
  bool signalled = false;
};

// Runs `sh -c command` to its end, with `input` as its standard input and `variables` added to its
// environment. It shares standard output, and its standard error is passed on. Any thread may call.
std::optional<ShellFailure> run_shell(const std::string& command, std::string_view input,
                                      const Variables& variables);

}  // namespace spool::cli
