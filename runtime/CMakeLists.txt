skud_library(skud_runtime
  SOURCES cpu_device.cc cublas.cc cuda_api.cc cuda_context.cc cuda_device.cc cuda_discovery.cc device.cc
          launcher.cc nvrtc.cc packing.cc pointer_rules.cc
  USES skud_core ${CMAKE_DL_LIBS})
