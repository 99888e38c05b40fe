// The store's directory: claiming it, and making a store in it.
#pragma once

#include <memory>
#include <string>

#include "spool/disk.h"
#include "spool/options.h"

namespace spool::store {

struct Home {
  std::string path;
  std::unique_ptr<File> lock;
  bool created = false;

  std::string log_path() const { return path + "/log"; }
  std::string index_path() const { return path + "/index"; }
  std::string delay_path() const { return path + "/delay"; }
  std::string checkpoint_path() const { return path + "/checkpoint"; }
};

// Locks the directory and makes sure that it holds a store. A directory that holds anything else
// is left as it is.
Result<Home> claim_home(Disk& disk, const std::string& path, const Options& options);

}  // namespace spool::store
