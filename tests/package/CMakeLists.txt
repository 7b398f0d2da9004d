# The ways to build against Tegula. None of them compiles the library a second time.
set(consumer ${CMAKE_CURRENT_SOURCE_DIR}/consumer)
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(build_consumer --build-generator ${CMAKE_GENERATOR} --build-noclean)

add_test(NAME package_install
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --prefix ${here}/prefix)
set_tests_properties(package_install PROPERTIES FIXTURES_SETUP installed)

add_test(NAME package_find
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${consumer} ${here}/find ${build_consumer}
          --build-options -DCMAKE_PREFIX_PATH=${here}/prefix "-DCMAKE_CXX_FLAGS=${CMAKE_CXX_FLAGS}"
          --test-command consumer)
set_tests_properties(package_find PROPERTIES
  FIXTURES_REQUIRED installed PASS_REGULAR_EXPRESSION "product: 3 3")

# Configures Tegula inside another project, and compiles that project's own file.
if(CMAKE_GENERATOR STREQUAL Ninja)
  set(object CMakeFiles/consumer.dir/main.cpp.o)
else()
  set(object main.cpp.o)
endif()
add_test(NAME package_subdirectory
  COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${consumer} ${here}/subdirectory ${build_consumer}
          --build-target ${object}
          --build-options -DTEGULA_SOURCE=${PROJECT_SOURCE_DIR} -DTEGULA_CUDA=OFF)

# The library's own objects, with the CUDA backend swapped for what a build without a toolkit has.
add_library(tegula_without_cuda SHARED ${PROJECT_SOURCE_DIR}/src/backends/cuda/absent/cuda.cpp)
target_include_directories(tegula_without_cuda PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_sources(tegula_without_cuda PRIVATE
  $<FILTER:$<TARGET_OBJECTS:tegula>,EXCLUDE,src/backends/cuda/>)
target_link_libraries(tegula_without_cuda PRIVATE tegula_internal Boost::context ${CMAKE_DL_LIBS})
add_executable(test_without_cuda consumer/main.cpp)
target_link_libraries(test_without_cuda PRIVATE tegula_without_cuda)
add_test(NAME package_without_cuda COMMAND test_without_cuda)
set_tests_properties(package_without_cuda PROPERTIES
  PASS_REGULAR_EXPRESSION "product: 3 3.*built without the CUDA toolkit")
