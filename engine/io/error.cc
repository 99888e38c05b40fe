#include "io/error.h"

#include <cerrno>
#include <system_error>

namespace spool {

std::string_view to_string(Errc code) {
  switch (code) {
    case Errc::invalid_argument: return "invalid_argument";
    case Errc::too_large: return "too_large";
    case Errc::not_found: return "not_found";
    case Errc::out_of_range: return "out_of_range";
    case Errc::conflict: return "conflict";
    case Errc::back_pressure: return "back_pressure";
    case Errc::no_space: return "no_space";
    case Errc::locked: return "locked";
    case Errc::not_a_store: return "not_a_store";
    case Errc::unsupported: return "unsupported";
    case Errc::corrupt: return "corrupt";
    case Errc::io: return "io";
    case Errc::outcome_unknown: return "outcome_unknown";
    case Errc::needs_reopen: return "needs_reopen";
    case Errc::closed: return "closed";
    case Errc::cancelled: return "cancelled";
    case Errc::handler_failed: return "handler_failed";
  }
  return "unknown";
}

std::string quote(std::string_view name) { return concat("\"", name, "\""); }

tl::unexpected<Error> fail_errno(int number, std::string_view action, std::string_view path) {
  Errc code = Errc::io;
  if (number == ENOSPC || number == EDQUOT) code = Errc::no_space;
  if (number == ENOENT) code = Errc::not_found;
  if (number == ENOTDIR) code = Errc::not_a_store;
  return fail(code, "cannot ", action, " ", path, ": ", std::generic_category().message(number));
}

}  // namespace spool
