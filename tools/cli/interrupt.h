#pragma once

#include <stop_token>

namespace spool::cli {

// Stopped when the command should wind up: on Ctrl-C, SIGTERM or SIGHUP, or by the command itself.
std::stop_source& interruption();

// Readable from then on, for `poll`.
int interruption_descriptor();

// Call before any other thread starts. A second signal ends the process at once, and a closed pipe
// becomes an error from `write`.
void watch_signals();

}  // namespace spool::cli
