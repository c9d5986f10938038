find_package(benchmark CONFIG REQUIRED)

add_executable(kernel_report kernel_report.cc)
target_link_libraries(kernel_report PRIVATE skud_kernels CLI11::CLI11 skud_options)
skud_relocatable(kernel_report)
