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
add_library(spool_test_support OBJECT
  store/model.cc support/fixtures.cc support/sim_disk.cc support/sim_node.cc)
target_include_directories(spool_test_support PUBLIC .)
target_link_libraries(spool_test_support PUBLIC Spool::spool GTest::gtest)
add_executable(spool_tests ${cases})
target_link_libraries(spool_tests PRIVATE
  spool_test_support GTest::gtest_main PkgConfig::SPOOL_XXHASH)

# The cases spend their time in the engine, so optimising them would only slow the build.
target_compile_options(spool_tests PRIVATE -O0)
set_target_properties(spool_tests PROPERTIES UNITY_BUILD_BATCH_SIZE 8)
target_compile_options(spool_test_support PRIVATE -Og)

gtest_discover_tests(spool_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_subdirectory(tools)
