#include "fio.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "site.h"
#include "spool/disk.h"
#include "spool/testing.h"

namespace spool::bench {
namespace {

// Returns bytes written a second.
double run_fio(std::vector<std::string> words) {
  const testing::TempDir directory(site().parent);
  const std::string report = directory.path() + "/report";
  // The tunable gives fio's buffers huge pages, which Spool's have.
  words.insert(words.begin(), {"env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1", "fio",
                               "--name=limit", "--directory=" + directory.path(),
                               "--output=" + report, "--minimal", "--rw=write", "--direct=1"});
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  if (posix_spawnp(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    throw std::runtime_error("fio failed, or is not installed");
  }
  constexpr int kWriteKiBPerSecondField = 48;  // Of fio's terse format, version 3.
  std::ifstream fields(report);
  std::string field;
  for (int i = 0; i < kWriteKiBPerSecondField; ++i) std::getline(fields, field, ';');
  return std::stod(field) * 1024;
}

}  // namespace

double fio_bandwidth(uint64_t bytes) {
  return run_fio({"--size=" + std::to_string(bytes), "--bs=4m", "--ioengine=io_uring",
                  "--iodepth=4", "--end_fsync=1"});
}

double fio_flush_rate(uint64_t writes) {
  return run_fio({"--size=" + std::to_string(writes * kBlockBytes), "--bs=4k", "--ioengine=psync",
                  "--sync=dsync", "--overwrite=1"}) /
         kBlockBytes;
}

}  // namespace spool::bench
