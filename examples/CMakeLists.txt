add_executable(example_builder builder.cpp)
target_link_libraries(example_builder PRIVATE tegula)
add_test(NAME example_builder COMMAND example_builder)
set_tests_properties(example_builder PROPERTIES
  ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
