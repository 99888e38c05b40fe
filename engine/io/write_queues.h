#pragma once

#include <memory>

#include "spool/disk.h"

namespace spool::io {

// Does the request on the calling thread.
Result<void> perform(const WriteQueue::Request& request);

// Does each request as it is submitted.
Result<std::unique_ptr<WriteQueue>> make_pwrite_queue();

// Fails with `Errc::unsupported` where the kernel refuses io_uring. Requests for files that are
// not the system's own are done as they are submitted.
Result<std::unique_ptr<WriteQueue>> make_uring_queue();

}  // namespace spool::io
