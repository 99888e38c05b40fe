find_package(benchmark REQUIRED)

add_executable(spool_bench broker.cc commit.cc fio.cc main.cc read.cc)
target_link_libraries(spool_bench PRIVATE spool_workloads benchmark::benchmark)
