#include "io/bytes.h"

#include <xxhash.h>
#ifdef SPOOL_XXH_DISPATCH
#define XXH_DISPATCH_DISABLE_REPLACE
#include <xxh_x86dispatch.h>  // XXH3 in vector code chosen for this processor at run time.
#endif

namespace spool::io {

uint64_t hash(std::string_view bytes, uint64_t seed) {
#ifdef SPOOL_XXH_DISPATCH
  // Short inputs use no vector code, so they need not pay for the dispatch.
  constexpr size_t kLongestScalarInput = 240;
  if (bytes.size() > kLongestScalarInput) {
    return XXH3_64bits_withSeed_dispatch(bytes.data(), bytes.size(), seed);
  }
#endif
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace spool::io
