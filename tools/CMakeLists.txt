add_subdirectory(cli)

add_executable(quickstart examples/quickstart.cc)
add_executable(pipeline examples/pipeline.cc)
add_executable(broker examples/broker.cc)
target_link_libraries(quickstart PRIVATE Spool::spool)
target_link_libraries(pipeline PRIVATE Spool::spool)
target_link_libraries(broker PRIVATE Spool::spool)
add_custom_target(spool_examples DEPENDS quickstart pipeline broker)
