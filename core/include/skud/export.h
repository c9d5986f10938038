#pragma once

/* Marks what libskud exports. Everything else in it is hidden. */
#define SKUD_API __attribute__((visibility("default")))
