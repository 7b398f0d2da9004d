# A program of its own, since the stand-in's GPUs would be every other test's default device.
add_library(hip_stand_in SHARED stand_in.cpp)
target_include_directories(hip_stand_in PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(hip_stand_in PRIVATE tegula_flags tegula_hip_headers)
# It has the real one's name, in a folder where only this test looks.
set_target_properties(hip_stand_in PROPERTIES OUTPUT_NAME amdhip64 SOVERSION 6
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(test_hip backend_test.cpp)
target_link_libraries(test_hip PRIVATE hip_stand_in test_support GTest::gtest_main)
target_compile_definitions(test_hip PRIVATE TEGULA_STAND_IN="$<TARGET_FILE:hip_stand_in>"
  TEGULA_AMD_TOOLS="${PROJECT_BINARY_DIR}/amd-tools")
add_test(NAME hip COMMAND test_hip)
set_tests_properties(hip PROPERTIES ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
