#pragma once

#include <string>

#include "io/process.h"
#include "spool/disk.h"

namespace spool::io {

// A file or directory of the kernel's.
class SystemFile final : public File {
 public:
  static Result<std::unique_ptr<File>> open(const std::string& path, Disk::Open mode);

  SystemFile(int descriptor, std::string path);
  SystemFile(const SystemFile&) = delete;
  SystemFile& operator=(const SystemFile&) = delete;
  ~SystemFile() override;

  int descriptor() const { return descriptor_; }

  const std::string& path() const override { return path_; }
  void renamed(std::string path) override { path_ = std::move(path); }
  bool direct() const override { return direct_; }
  Result<uint64_t> size() const override;
  Result<size_t> read(uint64_t offset, std::span<char> out) const override;
  Result<void> write(uint64_t offset, std::span<const char> bytes, bool flush) override;
  Result<void> flush() override;
  Result<void> allocate(uint64_t bytes) override;
  Result<std::optional<uint64_t>> next_data(uint64_t offset) const override;
  void drop_cache(uint64_t offset) override;
  Result<void> lock(bool wait) override;
  Result<std::unique_ptr<Mapping>> map() const override;

 private:
  void try_direct();

  int descriptor_;
  std::string path_;
  bool direct_ = false;
  bool directory_ = false;
  bool locked_ = false;
  ProcessStamp opener_;
};

}  // namespace spool::io
