cmake_minimum_required(VERSION 3.18)
project(freespeed_overhead CXX)

add_subdirectory(../../../examples/cpp driver EXCLUDE_FROM_ALL)
add_executable(steps steps.cc)
target_link_libraries(steps PRIVATE freespeed_driver)
