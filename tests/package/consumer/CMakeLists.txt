# A project that uses Tegula: from its source if TEGULA_SOURCE is set, or else installed.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(TEGULA_SOURCE)
  add_subdirectory(${TEGULA_SOURCE} tegula)
else()
  find_package(tegula 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE tegula::tegula)
