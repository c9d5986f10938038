skud_library(skud_db
  SOURCES json_rows.cc own_database.cc plan_set.cc resilient_store.cc rows.cc schema.cc sqlite.cc sqlite_store.cc
          store_file.cc
  USES skud_core nlohmann_json::nlohmann_json)
target_link_libraries(skud_db PRIVATE SQLite::SQLite3)

# Apart, so that only the daemon needs libpq.
skud_library(skud_fleet_db
  SOURCES fleet_schema.cc fleet_store.cc postgres.cc
  USES skud_db)
target_link_libraries(skud_fleet_db PRIVATE PostgreSQL::PostgreSQL)
