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

add_test(NAME package_c
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/build_c_example ${here}/prefix ${here}/c_example
          ${PROJECT_SOURCE_DIR}/examples/from_c.c)
set_tests_properties(package_c PROPERTIES FIXTURES_REQUIRED installed
  PASS_REGULAR_EXPRESSION "BLAS: 22 28 49 64\nlayer: 0 29 0 65\nerror: gemm: lda is 1")

add_test(NAME package_exports
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_exports $<TARGET_FILE:tegula>
          ${CMAKE_CURRENT_SOURCE_DIR}/exports.txt)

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

# The same for the last commit, fetched by its URL.
execute_process(COMMAND git ls-remote file://${PROJECT_SOURCE_DIR} HEAD
                OUTPUT_VARIABLE last_commit ERROR_QUIET)
if(last_commit)
  add_test(NAME package_git
    COMMAND ${CMAKE_CTEST_COMMAND} --build-and-test ${consumer} ${here}/git ${build_consumer}
            --build-target ${object} --build-options -DTEGULA_URL=file://${PROJECT_SOURCE_DIR})
endif()

# The library's own objects, with the CUDA backend swapped for what a build without a toolkit has.
add_library(tegula_without_cuda SHARED ${PROJECT_SOURCE_DIR}/src/backends/cuda/absent/cuda.cpp)
target_include_directories(tegula_without_cuda PUBLIC ${PROJECT_SOURCE_DIR}/include
  PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_sources(tegula_without_cuda PRIVATE
  $<FILTER:$<TARGET_OBJECTS:tegula_core>,EXCLUDE,src/backends/cuda/>)
target_link_libraries(tegula_without_cuda PRIVATE tegula_flags tegula_cpu_product
  Boost::context ${CMAKE_DL_LIBS})
add_executable(test_without_cuda consumer/main.cpp)
target_link_libraries(test_without_cuda PRIVATE tegula_without_cuda)
add_test(NAME package_without_cuda COMMAND test_without_cuda)
set_tests_properties(package_without_cuda PROPERTIES
  PASS_REGULAR_EXPRESSION "product: 3 3.*built without the CUDA toolkit")

# Each misuse of GemmBuilder must be one compile error, which holds this sentence.
function(tegula_test_misuse name define sentence)
  add_test(NAME builder_refuses_${name}
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include
            -D${define} ${CMAKE_CURRENT_SOURCE_DIR}/builder_misuse.cpp)
  set_tests_properties(builder_refuses_${name} PROPERTIES ENVIRONMENT LC_ALL=C
    PASS_REGULAR_EXPRESSION "error: static.assert[^\n]*${sentence}"
    FAIL_REGULAR_EXPRESSION "error: .*error: ")
endfunction()

tegula_test_misuse(mixed_inputs A_TYPE=double "A and B must")
tegula_test_misuse(an_unknown_type A_TYPE=Layouts "A and B must")
tegula_test_misuse(a_narrow_accumulator ACCUMULATOR=short "A and B must")
tegula_test_misuse(an_unknown_layout LAYOUT=int "A layout must be tegula::RowMajor")
tegula_test_misuse(a_pointer_of_another_type C_POINTEE=tegula::bfloat16_t "another element type")
tegula_test_misuse(a_const_output "C_POINTEE=const float" "cannot be const")

# Every C++ sample of the manual compiles. A page's first is a program, which must exit with 0.
function(tegula_test_samples page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  cmake_path(GET page STEM name)
  file(READ ${page} text)
  set(number 0)
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(sample "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
    math(EXPR number "${number} + 1")
    set(source ${PROJECT_BINARY_DIR}/generated/sample_${name}_${number}.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT "@sample@" @ONLY)
    if(number GREATER 1)
      target_sources(later_samples PRIVATE ${source})
      continue()
    endif()
    add_executable(sample_${name} ${source})
    target_link_libraries(sample_${name} PRIVATE tegula)
    target_compile_options(sample_${name} PRIVATE -O0)
    add_test(NAME sample_${name} COMMAND sample_${name})
    set_tests_properties(sample_${name} PROPERTIES
      ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
  endwhile()
endfunction()

add_library(later_samples OBJECT)
target_link_libraries(later_samples PRIVATE tegula)
target_compile_options(later_samples PRIVATE -O0)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages)
  tegula_test_samples(${page})
endforeach()
