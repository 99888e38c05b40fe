#include "store/home.h"

#include <algorithm>

#include "io/error.h"
#include "io/files.h"
#include "log/directory.h"
#include "log/witness.h"

namespace spool::store {
namespace {

// False if it is empty but for what an interrupted creation leaves.
Result<bool> holds_store(Disk& disk, const Home& home) {
  const auto foreign = [&](const std::string& name) {
    return fail(Errc::not_a_store, home.path, " is not a Spool store, and is not empty: it holds ",
                quote(name), " but no log/", log::Witness::kName);
  };
  SPOOL_ASSIGN(const auto names, disk.list(home.path));
  if (std::ranges::count(names, "log") != 0) {
    SPOOL_ASSIGN(const auto inside, disk.list(home.log_path()));
    if (std::ranges::count(inside, log::Witness::kName) != 0) return true;
    if (std::ranges::any_of(inside, [](const std::string& name) {
          return log::Directory::parse_segment_name(name).has_value();
        })) {
      return fail(Errc::corrupt, home.log_path(), "/", log::Witness::kName, " is missing");
    }
    for (const std::string& name : inside) {
      if (name != concat(log::Witness::kName, io::kUnfinishedSuffix)) return foreign("log/" + name);
    }
  }
  for (const std::string& name : names) {
    if (name != "log" && name != "lost+found") return foreign(name);
  }
  return false;
}

// The witness makes it a store, so the way to the witness is made durable first.
Result<void> create_store(Disk& disk, const Home& home) {
  // A parent that may not be read cannot be flushed, and is no reason to refuse.
  if (auto parent = disk.open(io::parent_of(home.path), Disk::Open::directory)) {
    SPOOL_TRY((*parent)->flush());
  }
  // A killed open may have made those above it too. They may be on any file system, even one that
  // cannot flush.
  for (std::string above = io::parent_of(home.path); above != "/";) {
    above = io::parent_of(above);
    (void)io::flush_directory(disk, above);
  }
  SPOOL_TRY(io::make_directories(disk, home.log_path()));
  return log::Witness::create(disk, home.log_path());
}

}  // namespace

Result<Home> claim_home(Disk& disk, const std::string& path, const Options& options) {
  const auto absent = [&] { return fail(Errc::not_found, "there is no store at ", path); };
  auto directory = disk.open(path, Disk::Open::directory);
  if (!directory && directory.error().code == Errc::not_found) {
    if (!options.create) return absent();
    SPOOL_TRY(io::make_directories(disk, path));
    directory = disk.open(path, Disk::Open::directory);
  }
  SPOOL_TRY(directory);
  if (const auto kind = disk.network_file_system(path); kind && !options.allow_network_disk) {
    return fail(Errc::unsupported, path, " is on a ", *kind,
                " file system, where locks and flushes may not hold; use a local disk, or allow a "
                "network disk in the options");
  }
  Home home{path, std::move(*directory)};
  SPOOL_TRY(home.lock->lock(false));
  SPOOL_ASSIGN(const bool exists, holds_store(disk, home));
  if (exists) return home;
  if (!options.create) return absent();
  SPOOL_TRY(create_store(disk, home));
  home.created = true;
  return home;
}

}  // namespace spool::store
