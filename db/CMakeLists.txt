skud_library(skud_db
  SOURCES resilient_store.cc rows.cc schema.cc sqlite.cc sqlite_store.cc
  USES skud_core)
target_link_libraries(skud_db PRIVATE SQLite::SQLite3)
