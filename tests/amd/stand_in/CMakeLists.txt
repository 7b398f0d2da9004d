# A program of its own, since the stand-in's GPUs would be every other test's default device.
add_library(hip_stand_in SHARED stand_in.cpp)
target_link_libraries(hip_stand_in PRIVATE tegula_internal tegula_hip_headers)

add_executable(test_hip backend_test.cpp)
target_link_libraries(test_hip PRIVATE hip_stand_in test_support GTest::gtest_main)
target_compile_definitions(test_hip PRIVATE TEGULA_STAND_IN="$<TARGET_FILE:hip_stand_in>")
add_test(NAME hip COMMAND test_hip)
set_tests_properties(hip PROPERTIES ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
