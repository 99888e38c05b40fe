#pragma once

#include <exception>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <type_traits>
#include <utility>

namespace spool {

// Why a call failed. The numbers are fixed and never reused.
enum class Errc {
  invalid_argument = 1,  // Malformed input. Nothing was stored.
  too_large = 2,         // Input past a limit, which the message states. Nothing was stored.
  not_found = 3,         // No such store, topic, queue, cursor or message.
  out_of_range = 4,      // An offset that the queue has not reached.
  conflict = 5,          // A precondition did not hold. Nothing was stored.
  back_pressure = 6,     // The write buffer is full and the caller chose not to wait.
  no_space = 7,          // The disk is full. Nothing was stored; commits resume when it is not.
  locked = 8,            // The store is open elsewhere.
  not_a_store = 9,       // The directory holds something else.
  unsupported = 10,      // A newer format, or a kernel or file system that refuses an option.
  corrupt = 11,          // Committed data is damaged. The message names the file and offset.
  io = 12,               // A system call failed. Nothing was stored.
  outcome_unknown = 13,  // A write failed: after a reopen the batch is there whole, or not at all.
  needs_reopen = 14,     // An earlier write failed. Nothing was stored; reads go on.
  closed = 15,           // The store is closed, or was opened by the parent of this process.
  cancelled = 16,        // The caller's stop token ended a wait.
  handler_failed = 17,   // For users' own errors, such as a handler's; Spool's calls never give it.
};

// The enumerator's name, such as "not_found".
std::string_view to_string(Errc code);

struct Error {
  Errc code;
  std::string message;  // For people: names the cause. Programs should test `code`.
};

template <class T>
using Result = tl::expected<T, Error>;

// A failed `Result` of any type, for a handler to return.
inline tl::unexpected<Error> failure(std::string message) {
  return tl::make_unexpected(Error{Errc::handler_failed, std::move(message)});
}

}  // namespace spool

// What `Result::value()` throws on an error. Specialised so that `what()` names the cause.
template <>
class tl::bad_expected_access<spool::Error> : public std::exception {
 public:
  explicit bad_expected_access(spool::Error error) : error_(std::move(error)) {}
  const char* what() const noexcept override { return error_.message.c_str(); }
  const spool::Error& error() const noexcept { return error_; }

 private:
  spool::Error error_;
};

namespace spool {

using Exception = tl::bad_expected_access<Error>;

// Returns the value or throws `Exception`. Unlike `value()`, it also takes a `Result<void>`.
template <class T>
T must(Result<T> result) {
  if (!result) throw Exception(std::move(result.error()));
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

}  // namespace spool
