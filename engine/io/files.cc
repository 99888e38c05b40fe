#include "io/files.h"

#include <filesystem>

#include "io/error.h"

namespace spool::io {

std::string parent_of(const std::string& path) {
  std::filesystem::path full(path);
  if (!full.has_filename()) full = full.parent_path();  // "a/b/"
  return full.has_parent_path() ? full.parent_path().string() : ".";
}

Result<void> flush_directory(Disk& disk, const std::string& path) {
  SPOOL_ASSIGN(const auto directory, disk.open(path, Disk::Open::directory));
  return directory->flush();
}

Result<void> make_directories(Disk& disk, const std::string& path) {
  const std::string parent = parent_of(path);
  auto made = disk.make_directory(path);
  if (!made && made.error().code == Errc::not_found && parent != path) {
    SPOOL_TRY(make_directories(disk, parent));
    made = disk.make_directory(path);
  }
  SPOOL_TRY(made);
  return flush_directory(disk, parent);
}

Result<std::string> read_file(Disk& disk, const std::string& path) {
  SPOOL_ASSIGN(const auto file, disk.open(path, Disk::Open::existing));
  SPOOL_ASSIGN(const uint64_t size, file->size());
  std::string bytes(size, '\0');
  SPOOL_ASSIGN(const size_t got, file->read(0, bytes));
  bytes.resize(got);
  return bytes;
}

Result<void> replace_file(Disk& disk, const std::string& path, std::string_view bytes) {
  const std::string unfinished = concat(path, kUnfinishedSuffix);
  SPOOL_ASSIGN(const auto file, disk.open(unfinished, Disk::Open::create));
  SPOOL_TRY(file->write(0, bytes, false));
  SPOOL_TRY(file->flush());
  SPOOL_TRY(disk.rename(unfinished, path));
  return flush_directory(disk, parent_of(path));
}

}  // namespace spool::io
