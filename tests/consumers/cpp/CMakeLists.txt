# A package that uses schatten: installed, or from the sources at SCHATTEN_SOURCE.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES CXX)

if(SCHATTEN_SOURCE)
  add_subdirectory("${SCHATTEN_SOURCE}" schatten)
else()
  find_package(schatten 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE schatten::schatten)
