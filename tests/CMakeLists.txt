find_package(GTest REQUIRED)
include(GoogleTest)

set(cases
  broker/groups_test.cc
  broker/ledger.cc
  broker/model_test.cc
  broker/retry_test.cc
  broker/selector_test.cc
  broker/threads_test.cc
  index/reads_test.cc
  delay/crash_test.cc
  delay/timers_test.cc
  io/system_test.cc
  log/damage_test.cc
  log/faults_test.cc
  store/batch_test.cc
  store/commit_test.cc
  store/crash_test.cc
  store/input_test.cc)
add_executable(spool_tests ${cases}
  store/model.cc support/fixtures.cc support/sim_disk.cc support/sim_node.cc)
target_include_directories(spool_tests PRIVATE .)
target_link_libraries(spool_tests PRIVATE Spool::spool GTest::gtest_main PkgConfig::SPOOL_XXHASH)

# The cases spend their time in the engine, so optimising them would only slow the build.
target_compile_options(spool_tests PRIVATE -Og)
set_source_files_properties(${cases} PROPERTIES COMPILE_OPTIONS -O0)

gtest_discover_tests(spool_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_subdirectory(tools)
