// Durable whole-file and directory operations, on any `Disk`.
#pragma once

#include <string>
#include <string_view>

#include "spool/disk.h"

namespace spool::io {

// The directory that holds `path`.
std::string parent_of(const std::string& path);

Result<void> flush_directory(Disk& disk, const std::string& path);

// Makes the directory and any missing parents, each durably.
Result<void> make_directories(Disk& disk, const std::string& path);

Result<std::string> read_file(Disk& disk, const std::string& path);

// After a crash the path holds the old bytes or the new, never a mix.
Result<void> replace_file(Disk& disk, const std::string& path, std::string_view bytes);

// What `replace_file` adds to the name while it writes.
inline constexpr std::string_view kUnfinishedSuffix = ".new";

}  // namespace spool::io
