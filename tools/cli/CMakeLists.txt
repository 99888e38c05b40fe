find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(simdjson REQUIRED)

# Shared with the benchmark suites, so that both time the same thing.
add_library(spool_workloads STATIC workloads.cc)
target_include_directories(spool_workloads PUBLIC ..)
target_link_libraries(spool_workloads PUBLIC Spool::spool)

add_executable(spool_cli
  bench.cc command.cc config.cc consume.cc delay.cc dlq.cc feed.cc group.cc input.cc interrupt.cc
  json.cc jsonl.cc listing.cc main.cc output.cc produce.cc read.cc shell.cc stats.cc times.cc
  topic.cc)
set_target_properties(spool_cli PROPERTIES OUTPUT_NAME spool)
target_compile_definitions(spool_cli PRIVATE SPOOL_VERSION="${PROJECT_VERSION}")
target_link_libraries(spool_cli PRIVATE
  spool_workloads absl::strings absl::time CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
  simdjson::simdjson)
