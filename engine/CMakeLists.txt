include(CheckCXXSymbolExists)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(tl-expected REQUIRED)
find_package(utf8cpp REQUIRED)
pkg_check_modules(SPOOL_URING REQUIRED IMPORTED_TARGET GLOBAL liburing>=2.1)
pkg_check_modules(SPOOL_XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash>=0.8)

add_library(spool_api INTERFACE)
target_include_directories(spool_api INTERFACE include)
target_compile_features(spool_api INTERFACE cxx_std_20)
target_link_libraries(spool_api INTERFACE tl::expected Threads::Threads)

add_library(spool STATIC)
add_library(Spool::spool ALIAS spool)
target_link_libraries(spool PUBLIC spool_api PRIVATE PkgConfig::SPOOL_URING PkgConfig::SPOOL_XXHASH)

# A layer's include path leads to its own directory and those of the layers it USES, and to no
# other, so an include that points the wrong way does not compile.
function(spool_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;SOURCES")
  set(view ${CMAKE_CURRENT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${view})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${name} ${view}/${name} SYMBOLIC)
  list(TRANSFORM layer_SOURCES PREPEND ${name}/)
  list(TRANSFORM layer_USES PREPEND spool_)
  add_library(spool_${name} OBJECT ${layer_SOURCES})
  set_target_properties(spool_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(spool_${name} PRIVATE -fno-semantic-interposition)
  target_include_directories(spool_${name} PUBLIC ${view})
  target_link_libraries(spool_${name} PUBLIC spool_api ${layer_USES})
  target_sources(spool PRIVATE $<TARGET_OBJECTS:spool_${name}>)
endfunction()

spool_layer(io SOURCES
  buffer.cc bytes.cc clock.cc envelope.cc error.cc files.cc process.cc system_disk.cc
  system_file.cc testing.cc worker.cc write_queues.cc)
spool_layer(log USES io SOURCES
  directory.cc intake.cc mark.cc reader.cc record.cc recovery.cc ring.cc scanner.cc witness.cc
  writer.cc)
spool_layer(index USES log SOURCES block_file.cc consume_queues.cc repair.cc tag_filter.cc)
spool_layer(delay USES log SOURCES run.cc schedule.cc sorted_set.cc)
spool_layer(store USES index delay SOURCES
  admission.cc batch.cc checkpointer.cc checks.cc completions.cc core.cc home.cc ledger.cc
  message.cc reads.cc recent_ids.cc releaser.cc resolver.cc sequencer.cc sizing.cc state.cc store.cc
  timer_records.cc)

# The broker has the store's public API, like any other program, and io for its small tools.
spool_layer(broker USES io SOURCES
  attempts.cc broker.cc dispatcher.cc group.cc history.cc journal.cc lanes.cc member.cc positions.cc
  router.cc runner.cc selector.cc selector_eval.cc selector_lexer.cc selector_parser.cc service.cc
  session.cc settings.cc)

target_link_libraries(spool_io PRIVATE PkgConfig::SPOOL_URING PkgConfig::SPOOL_XXHASH)
target_link_libraries(spool_store PRIVATE $<IF:$<TARGET_EXISTS:utf8cpp::utf8cpp>,utf8cpp::utf8cpp,utf8cpp>)

set(CMAKE_REQUIRED_LIBRARIES PkgConfig::SPOOL_XXHASH)
check_cxx_symbol_exists(XXH3_64bits_withSeed_dispatch xxh_x86dispatch.h SPOOL_XXH_DISPATCH)
if(SPOOL_XXH_DISPATCH)
  target_compile_definitions(spool_io PRIVATE SPOOL_XXH_DISPATCH)
endif()
