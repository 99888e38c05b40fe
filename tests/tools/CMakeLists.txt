# Each function named test_* in a script is one test.
foreach(name IN ITEMS cli_test.sh broker_test.sh)
  set(script ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} functions REGEX "^test_[a-z0-9_]+\\(\\)")
  foreach(function IN LISTS functions)
    string(REGEX MATCH "^test_([a-z0-9_]+)" whole "${function}")
    add_test(NAME Command.${CMAKE_MATCH_1}
      COMMAND ${script} $<TARGET_FILE_DIR:spool_cli> ${PROJECT_SOURCE_DIR} ${whole})
  endforeach()
endforeach()
